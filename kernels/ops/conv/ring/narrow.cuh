// A correlation of up to 64 input channels, whose weights all stay in shared memory.
//
// A tile's pixels, border included, are the rows of one matrix, and each tap multiplies it from another first row on.
// So each pixel is loaded once, not once for each tap. The sums of rows that lie in the border are dropped.
#pragma once

#include "kernels/ops/conv/ring/ring.cuh"
#include "kernels/ops/conv/wgmma_pixels.cuh"

namespace warptune::gpu {

template <class C>
void stage_narrow_weights(const RingArguments& args, u32 first_output) {
  constexpr u32 kTaps = C::kTapsP * C::kTapsQ;
  const WindowView& filter = args.filter;
#pragma unroll 4
  for (u32 item = threadIdx.x; item < 64 * kTaps * 8; item += C::kThreads) {
    const u32 output = item / (8 * kTaps), tap = item / 8 % kTaps, input = item % 8 * 8;
    const u16* from = static_cast<const u16*>(filter.data) + (first_output + output) * filter.outer_steps[3] +
                      Digits{{input, tap % C::kTapsQ, tap / C::kTapsQ}}.dot(filter.inner_steps);
    copy_async<16>(TileRing<C>::weights() + tap * kWeightSlabBytes + weight_offset(output, 2 * input), from,
                   input < C::kGroupChannels && first_output + output < args.epilogue.columns);
  }
  commit_copies();
  wait_for_copies<0>();
  fence_for_tma();
  __syncthreads();
}

template <class C>
void multiply_narrow(f32 (&sums)[32], u32 first_pixel) {
  using Ring = TileRing<C>;
  constexpr int kSlices = (C::kGroupChannels + 15) / 16;
  const MatrixDescriptor pixels(first_pixel, 16), weights(Ring::weights(), 16);
  wgmma_fence();
#pragma unroll
  for (int n = 0; n < C::kTapsP * C::kTapsQ * kSlices; ++n) {
    const int tap = n / kSlices, slice = n % kSlices;
    const int shift = tap / C::kTapsQ * C::kDilationP * Ring::kWidth + tap % C::kTapsQ * C::kDilationQ;
    C::wgmma(sums, pixels.at(shift * Ring::kPitch + 32 * slice), weights.at(tap * kWeightSlabBytes + 32 * slice),
             n > 0);
  }
  wgmma_commit();
  wgmma_wait<0>();
  pin(sums);
}

template <class C, class Formula>
void hopper_narrow(const RingArguments& args) {
  using Ring = TileRing<C>;
  constexpr u32 kWarpgroups = C::kThreads / 128;
  const Ring ring(args);
  const WgmmaPixelWriter<C, Formula> writer(args.epilogue, ring.first_output());
  stage_narrow_weights<C>(args, ring.first_output());
  const u32 warp = warp_index();
  u32 block = warp / 4;  // Of 64 rows. The warpgroups take turns, across tiles too.

  ring.for_each([&](u32 input, const OutputTile& tile) {
    const u32 blocks = ((tile.rows_left - 1) * Ring::kWidth + tile.columns_left + 63) / 64;
#pragma unroll 1
    for (; block < blocks; block += kWarpgroups) {
      f32 sums[32];
      multiply_narrow<C>(sums, input + block * 64 * Ring::kPitch);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 row = 64 * block + warp % 4 * 16 + 8 * half + lane_index() / 4, p = row / Ring::kWidth,
                  q = row % Ring::kWidth;
        if (tile.has(p, q)) writer.store(tile.at(p, q, 0).row, sums, half);
      }
    }
    block -= blocks;
  });
}

}  // namespace warptune::gpu
