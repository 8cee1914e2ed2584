// A correlation of an input of up to 4 channels, with wgmma.
//
// A block is one warpgroup, with the weights of 64 outputs in shared memory.
// A warp takes a strip of 16 columns and goes down its rows, so that an input row in its registers serves several
// output rows.
#pragma once

#include "kernels/ops/conv/image/tile.cuh"
#include "kernels/ops/conv/wgmma_pixels.cuh"

namespace warptune::gpu {

template <class C>
struct ImageStrip {
  using Tile = ImageTile<C>;
  /// The 16 elements of a K step are the first two channels of four taps of one row, then their last two.
  static constexpr int kRowSteps = (C::kTapsQ + 3) / 4, kSteps = C::kTapsP * kRowSteps;
  static constexpr int kAcross = C::kTileQ / 16, kRows = C::kTileP * kAcross / 4;
  static constexpr int kInputRows = input_height<C>(kRows);

  static u32 weights() { return shared_base() + (Tile::kHeight * Tile::kWidth * sizeof(uint2) + 1023) / 1024 * 1024; }

  /// The whole block calls this.
  static void stage_weights(const ImageArguments& args, u32 first_output) {
    const u32 output = threadIdx.x / 2;
#pragma unroll
    for (u32 first = 0; first < 2; ++first) {
      const u32 lane = threadIdx.x % 2 * 2 + first;
      uint2 channels[kSteps];
#pragma unroll
      for (u32 step = 0; step < kSteps; ++step) {
        const u32 s = step % kRowSteps * 4 + lane;
        channels[step] = Tile::load_weights(args, first_output + output, step / kRowSteps, s);
      }
#pragma unroll
      for (u32 step = 0; step < kSteps; ++step) {
        const u32 panel = weights() + step / 4 * WeightLayout::kPanelBytes, byte = step % 4 * 32 + lane * 4;
        shared_at<u32>(panel + WeightLayout::offset_in_panel(output, byte)) = channels[step].x;
        shared_at<u32>(panel + WeightLayout::offset_in_panel(output, byte + 16)) = channels[step].y;
      }
    }
    fence_for_tma();
  }

  /// Loads one row of the windows of this lane's two pixels. `from` is that row's address in the upper pixel's window.
  static void load_row(u32 (&inputs)[kRowSteps][4], u32 from) {
#pragma unroll
    for (int n = 0; n < 2 * kRowSteps; ++n) {
      const u32 s = n / 2 * 4 + lane_index() % 4, x = n % 2 * 8 * C::kStrideQ + min(s, C::kTapsQ - 1) * C::kDilationQ;
      const uint2 channels = shared_at<uint2>(from + x * sizeof(uint2));
      inputs[n / 2][n % 2] = s < C::kTapsQ ? channels.x : 0;
      inputs[n / 2][2 + n % 2] = s < C::kTapsQ ? channels.y : 0;
    }
#pragma unroll
    for (auto& step : inputs) pin(step);
  }

  /// Calls store(p, accumulators) for each of the strip's rows.
  template <class Store>
  static void correlate(u32 window, Store store) {
    const MatrixDescriptor right(weights(), 16);
    u32 inputs[kInputRows][kRowSteps][4];
#pragma unroll
    for (int p = 0; p < kRows; ++p) {
#pragma unroll
      for (int r = 0; r < C::kTapsP; ++r) {
        const int y = p * C::kStrideP + r * C::kDilationP, above = r * C::kDilationP + C::kStrideP;
        const bool is_loaded = p > 0 && above % C::kDilationP == 0 && above / C::kDilationP < C::kTapsP;
        if (!is_loaded) load_row(inputs[y], window + y * Tile::kWidth * sizeof(uint2));
      }
      f32 accumulators[32];
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        const int y = p * C::kStrideP + step / kRowSteps * C::kDilationP;
        C::wgmma(accumulators, inputs[y][step % kRowSteps], right.at(WeightLayout::step_offset(step)), step > 0);
      }
      wgmma_commit();
      wgmma_wait<0>();
      pin(accumulators);
      store(p, accumulators);
    }
  }
};

template <class C, class EpilogueOp>
void image_conv(const ImageArguments& args) {
  using Strip = ImageStrip<C>;
  const u32 worker = args.slabs.divide(blockIdx.x), first_output = (blockIdx.x - worker * args.slabs.value) * 64;
  const u32 warp = warp_index(), top = warp / Strip::kAcross * Strip::kRows,
            q = warp % Strip::kAcross * 16 + lane_index() / 4;
  const u32 window = shared_base() + (top * C::kStrideP * ImageTile<C>::kWidth + q * C::kStrideQ) * sizeof(uint2);
  wait_for_previous_kernel();
  let_next_kernel_start();
  Strip::stage_weights(args, first_output);

  ImageTile<C>::template for_each_tile<EpilogueOp>(args, worker, [&](auto store) {
    Strip::correlate(window, [&](int p, const f32(&accumulators)[32]) {
#pragma unroll
      for (int half = 0; half < 2; ++half)
        for_output_vectors(accumulators, half, [&](u32 output, const f32(&values)[8]) {
          store(top + p, q + 8 * half, first_output + output, values);
        });
    });
  });
}

}  // namespace warptune::gpu
