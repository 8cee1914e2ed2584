// The same correlation with wgmma. A block is one warpgroup, with the weights of 64 outputs in shared memory.
#pragma once

#include "kernels/conv/image/tile.cuh"
#include "kernels/conv/wgmma_pixels.cuh"

namespace warptune::gpu {

/// A step's 16 terms are the first two channels of its four taps, then their last two.
template <class C>
void stage_image_weights(const ImageArguments& args, u32 first_output, u32 slabs) {
  constexpr u32 kTaps = 4 * ImageTile<C>::kSteps;
#pragma unroll 7
  for (u32 item = threadIdx.x; item < 64 * kTaps; item += kImageThreads) {
    const u32 output = item / kTaps, tap = item % kTaps;
    const u32 slab = slabs + tap / 16 * kWeightSlabBytes, byte = tap / 4 % 4 * 32 + tap % 4 * 4;
    const uint2 channels = ImageTile<C>::load_weights(args, first_output + output, tap);
    shared_at<u32>(slab + weight_offset(output, byte)) = channels.x;
    shared_at<u32>(slab + weight_offset(output, byte + 16)) = channels.y;
  }
  fence_for_tma();
}

template <class C, class Formula>
void image_conv(const ImageArguments& args) {
  using Tile = ImageTile<C>;
  const u32 worker = args.slabs.divide(blockIdx.x), first_output = (blockIdx.x - worker * args.slabs.value) * 64;
  const u32 slabs = shared_base() + (Tile::kHeight * Tile::kWidth * sizeof(uint2) + 1023) / 1024 * 1024;
  const u32 own_pixel = 16 * warp_index() + lane_index() / 4;
  const MatrixDescriptor weights(slabs, 16);
  u32 offsets[Tile::kSteps];
#pragma unroll
  for (int step = 0; step < Tile::kSteps; ++step) offsets[step] = Tile::own_offset(step);
  wait_for_previous_kernel();
  let_next_kernel_start();
  stage_image_weights<C>(args, first_output, slabs);

  Tile::template for_each<Formula>(args, worker, [&](auto store) {
#pragma unroll 1
    for (u32 first = 0; first < C::kTileP * C::kTileQ; first += 64) {
      const u32 pixel = first + own_pixel, windows[2] = {Tile::window_of(pixel), Tile::window_of(pixel + 8)};
      u32 inputs[Tile::kSteps][4];
#pragma unroll
      for (int step = 0; step < Tile::kSteps; ++step) Tile::load_step(inputs[step], windows, offsets[step], step);
#pragma unroll
      for (auto& step : inputs) pin(step);
      f32 sums[32];
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < Tile::kSteps; ++step)
        C::wgmma(sums, inputs[step], weights.at(step / 4 * kWeightSlabBytes + step % 4 * 32), step > 0);
      wgmma_commit();
      wgmma_wait<0>();
      pin(sums);
#pragma unroll
      for (int half = 0; half < 2; ++half)
        for_own_outputs(sums, half, [&](u32 output, const f32(&eight)[8]) {
          store(pixel + 8 * half, first_output + output, eight);
        });
    }
  });
}

}  // namespace warptune::gpu
