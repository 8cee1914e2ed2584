// Rounds activations to e4m3, with a scale for each row's 128 inputs. A thread takes 16 inputs. They are written in
// the order that the weights' codes have.
#pragma once

#include "kernels/ops/packed/rounding/arguments.h"
#include "kernels/ptx/elements.cuh"
#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// Word n of lane l changes places with word l of lane n, in each four lanes.
inline void transpose_among_four_lanes(u32 (&words)[4]) {
#pragma unroll
  for (int apart = 1; apart < 4; apart *= 2) {
    const bool is_upper = lane_index() & apart;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if (n & apart) continue;
      const u32 received = __shfl_xor_sync(~0U, is_upper ? words[n] : words[n + apart], apart);
      words[n] = is_upper ? received : words[n];
      words[n + apart] = is_upper ? words[n + apart] : received;
    }
  }
}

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

  // One correction by the remainder gives the correctly rounded quotient (Markstein), with one reciprocal for all.
  const f32 reciprocal = __frcp_rn(scale);
  const auto divided = [&](int k) {
    const f32 value = widen(run.values[k]), estimate = __fmul_rn(value, reciprocal);
    return __fmaf_rn(__fmaf_rn(-estimate, scale, value), reciprocal, estimate);
  };
  const auto pair = [&](int k) -> u32 { return narrow<e4m3>(divided(k), divided(k + 1)).bits; };
  u32 words[4];
#pragma unroll
  for (int n = 0; n < 4; ++n) words[n] = pair(2 * n) | pair(2 * n + 8) << 16;
  transpose_among_four_lanes(words);
  if (item >= args.count) return;

  *reinterpret_cast<uint4*>(args.codes + u64{row} * args.groups.value * 128 + first) = {words[0], words[1], words[2],
                                                                                        words[3]};
  if (threadIdx.x % kThreadsInGroup == 0) args.scales[u64{group} * args.scales_pitch + row] = scale;
}

}  // namespace warptune::gpu
