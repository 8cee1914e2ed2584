// A depthwise weight gradient of channels-first tensors. A block sums over some tiles of one channel. If a channel has
// several blocks, a second kernel adds up their partial sums.
#pragma once

#include "kernels/ops/conv/planes/tile.cuh"
#include "kernels/ops/conv/total/kernel.cuh"

namespace warptune::gpu {

template <class C, class EpilogueOp>
void planes_conv(const PlanesArguments& args) {
  using T = typename C::Element;
  constexpr u32 kTaps = C::kTapsP * C::kTapsQ, kWarps = kPlanesThreads / 32;
  const u32 channel = args.workers.divide(blockIdx.x), worker = blockIdx.x - channel * args.workers.value;
  const T* gradient = static_cast<const T*>(args.other.data) + channel * args.other.inner_steps[0];
  wait_for_previous_kernel();
  let_next_kernel_start();

  f32 sums[kTaps] = {};
#pragma unroll 1
  for (u32 index = worker * kPlanesThreads + threadIdx.x; index < args.tile_count;
       index += args.workers.value * kPlanesThreads) {
    PlaneTile<C> tile(args, index);
    tile.channel = channel;
    const T* from = gradient + tile.corner.dot(args.other.outer_steps);
    f32 y[C::kTileP][C::kTileQ];
#pragma unroll
    for (int n = 0; n < C::kTileP * C::kTileQ; ++n) {
      const int p = n / C::kTileQ, q = n % C::kTileQ;
      y[p][q] =
          widen(tile.has(args, p, q) ? from[p * args.other.outer_steps[1] + q * C::kColumnStep * C::kOutputStep] : T{});
    }
    // A pixel outside the plane must not multiply an infinite input by its 0.
    tile.for_inputs(args, [&](int p, int q, int tap, f32 input) {
      if (C::kTilesAreWhole || tile.has(args, p, q)) sums[tap] = fmaf(input, y[p][q], sums[tap]);
    });
  }

  __shared__ f32 warp_sums[kWarps][kTaps];
#pragma unroll
  for (u32 tap = 0; tap < kTaps; ++tap) {
#pragma unroll
    for (u32 apart = 16; apart > 0; apart /= 2) sums[tap] += __shfl_xor_sync(~0U, sums[tap], apart);
    if (lane_index() == 0) warp_sums[threadIdx.x / 32][tap] = sums[tap];
  }
  __syncthreads();
  static_assert(kTaps <= kPlanesThreads);
  if (threadIdx.x >= kTaps) return;
  f32 sum = 0;
#pragma unroll
  for (u32 warp = 0; warp < kWarps; ++warp) sum += warp_sums[warp][threadIdx.x];
  if (args.workers.value == 1) return store_element<EpilogueOp>(args.epilogue, {0, channel, threadIdx.x}, sum);
  args.partial_sums[(u64{worker} * args.epilogue.rows + channel) * kTaps + threadIdx.x] = sum;
}

template <class C, class EpilogueOp>
void planes_conv_total(const PlanesArguments& args) {
  constexpr u32 kTaps = C::kTapsP * C::kTapsQ;
  reduce_partial_sums<EpilogueOp>(args.epilogue, args.partial_sums, args.workers.value, args.epilogue.rows * kTaps,
                                  [](u32 item) { return Corner{0, item / kTaps, item % kTaps}; });
}

}  // namespace warptune::gpu
