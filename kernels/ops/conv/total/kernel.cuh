// The reduction kernel of a weight gradient. It adds the workers' partial sums in a fixed order, so that the result is
// deterministic.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/conv/total/arguments.h"

namespace warptune::gpu {

/// `partial_sums` is [worker][count]. A block reduces 32 of the `count` items, and its warps divide the workers among
/// them. `place_of(item)` gives an item's coordinates in the output.
template <class EpilogueOp, class PlaceOf>
void reduce_partial_sums(const EpilogueArguments& args, const f32* partial_sums, u32 workers, u32 count,
                         PlaceOf place_of) {
  constexpr u32 kWarps = kTotalThreads / 32;
  __shared__ f32 warp_sums[kWarps][32];
  const u32 item = blockIdx.x * 32 + lane_index();
  wait_for_previous_kernel();
  let_next_kernel_start();

  f32 sum = 0;
#pragma unroll 8
  for (u32 worker = threadIdx.x / 32; worker < (item < count ? workers : 0); worker += kWarps) {
    sum += partial_sums[u64{worker} * count + item];
  }
  warp_sums[threadIdx.x / 32][lane_index()] = sum;
  __syncthreads();
  if (threadIdx.x >= 32 || item >= count) return;
#pragma unroll
  for (u32 warp = 1; warp < kWarps; ++warp) sum += warp_sums[warp][lane_index()];

  store_element<EpilogueOp>(args, place_of(item), sum);
}

}  // namespace warptune::gpu
