// The second kernel of a weight gradient, which adds the workers' sums in a fixed order.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/conv/total/arguments.h"

namespace warptune::gpu {

/// A block takes 32 of the `count` sums, and each of its warps a share of the workers. `place_of(item)` says which
/// element of the output a sum is.
template <class Formula, class PlaceOf>
void store_totals(const EpilogueArguments& args, const f32* partial_sums, u32 workers, u32 count, PlaceOf place_of) {
  constexpr u32 kWarps = kTotalThreads / 32;
  __shared__ f32 shares[kWarps][32];
  const u32 item = blockIdx.x * 32 + lane_index();
  wait_for_previous_kernel();
  let_next_kernel_start();

  f32 sum = 0;
#pragma unroll 8
  for (u32 worker = threadIdx.x / 32; worker < (item < count ? workers : 0); worker += kWarps) {
    sum += partial_sums[u64{worker} * count + item];
  }
  shares[threadIdx.x / 32][lane_index()] = sum;
  __syncthreads();
  if (threadIdx.x >= 32 || item >= count) return;
#pragma unroll
  for (u32 warp = 1; warp < kWarps; ++warp) sum += shares[warp][lane_index()];

  const Corner place = place_of(item);
  const auto value = Formula::value(ElementContext<Formula, f32>{args, place, sum});
  *OutputRow<Formula>(args, args.output, place).at(0) = narrow<typename Formula::Output>(value, value)[0];
}

}  // namespace warptune::gpu
