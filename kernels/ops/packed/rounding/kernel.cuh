// Rounds activations to e4m3, with a scale for each row's 128 inputs. A thread takes 16 inputs, and writes them in the
// order that the weights' codes have.
#pragma once

#include "kernels/ops/packed/rounding/arguments.h"
#include "kernels/ptx/elements.cuh"
#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// With kHasVectors, the rows are aligned and made of whole runs of 16 inputs.
template <class T, bool kHasVectors>
void round_activations(const RoundingArguments& args) {
  const u32 item = blockIdx.x * (kRoundingThreads / kThreadsInGroup) + threadIdx.x / kThreadsInGroup;
  const u32 row = args.groups.divide(item), group = item - row * args.groups.value;
  const u32 first = 128 * group + threadIdx.x % kThreadsInGroup * 16;
  const T* from = static_cast<const T*>(args.activations.data) + row * args.activations.row_stride;
  wait_for_previous_kernel();
  let_next_kernel_start();

  struct alignas(16) Run {
    T values[16];
  } run{};
  if constexpr (kHasVectors) {
    if (item < args.count && first < args.depth) run = *reinterpret_cast<const Run*>(from + first);
  } else {
#pragma unroll
    for (u32 n = 0; n < 16; ++n) {
      if (item < args.count && first + n < args.depth)
        run.values[n] = from[(first + n) * args.activations.column_stride];
    }
  }

  f32 largest = 1e-4F;
#pragma unroll
  for (const T value : run.values) largest = fmaxf(largest, fabsf(widen(value)));
#pragma unroll
  for (u32 apart = 1; apart < kThreadsInGroup; apart *= 2)
    largest = fmaxf(largest, __shfl_xor_sync(~0U, largest, apart));
  const f32 scale = __fmul_rn(largest, 1.0F / 448);
  if (item >= args.count) return;

  const auto pair = [&](int k) -> u32 {
    return narrow<e4m3>(__fdiv_rn(widen(run.values[k]), scale), __fdiv_rn(widen(run.values[k + 1]), scale)).bits;
  };
  const auto word = [&](int lane) { return pair(2 * lane) | pair(2 * lane + 8) << 16; };
  *reinterpret_cast<uint4*>(args.codes + u64{row} * args.groups.value * 128 + first) = {word(0), word(1), word(2),
                                                                                        word(3)};
  if (threadIdx.x % kThreadsInGroup == 0) args.scales[u64{group} * args.scales_pitch + row] = scale;
}

}  // namespace warptune::gpu
