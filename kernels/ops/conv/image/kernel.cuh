// A correlation of an input of up to 4 channels, such as an image, with mma.sync.
//
// A warp keeps the weights of 32 outputs in registers, permuted so that each lane accumulates 8 adjacent outputs.
#pragma once

#include "kernels/ops/conv/image/tile.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

template <class C>
class ImageWarp {
  using Tile = ImageTile<C>;
  static constexpr int kTaps = Tile::kTaps, kWidth = Tile::kWidth, kSteps = (kTaps + 3) / 4;

 public:
  /// The whole block constructs these. The block's outputs start at `first_output`, and this warp's start
  /// `warp_output` later.
  ImageWarp(const ImageArguments& args, u32 first_output, u32 warp_output) {
#pragma unroll 4
    for (u32 item = threadIdx.x; item < C::kWarpsAcross * kImageWarpOutputs * 4 * kSteps; item += kImageThreads)
      shared_at<uint2>(shared_base() + item * sizeof(uint2)) = Tile::load_weights(
          args, first_output + item / (4 * kSteps), item % (4 * kSteps) / C::kTapsQ, item % (4 * kSteps) % C::kTapsQ);
    __syncthreads();
    const u32 output = warp_output + lane_index() / 8 * 8 + lane_index() / 4 % 2;
    const u32 address = shared_base() + (output * 4 * kSteps + lane_index() % 4) * sizeof(uint2);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      offsets_[step] = tap_offset(step);
#pragma unroll
      for (int group = 0; group < 4; ++group)
        weights_[step][group] = shared_at<uint2>(address, (2 * group * kSteps + step) * 4 * sizeof(uint2));
    }
  }

  /// Computes 16 pixels of the tile. This lane loads and accumulates `pixel` and `pixel + 8`.
  void multiply(f32 (&accumulators)[2][8], u32 pixel) const {
    const u32 windows[2] = {window_of(pixel), window_of(pixel + 8)};
    f32 by_group[4][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      u32 inputs[4];
      load_step(inputs, windows, offsets_[step], step);
#pragma unroll
      for (int group = 0; group < 4; ++group)
        mma<typename C::Element>(by_group[group], inputs, weights_[step][group].x, weights_[step][group].y);
    }
#pragma unroll
    for (int n = 0; n < 16; ++n) accumulators[n / 8][n % 8] = by_group[n % 8 / 2][n / 8 * 2 + n % 2];
  }

 private:
  /// The address of an output pixel's window. Pixels past the tile's end repeat its last one.
  static u32 window_of(u32 pixel) {
    pixel = min(pixel, C::kTileP * C::kTileQ - 1);
    return shared_base() + (pixel / C::kTileQ * C::kStrideP * kWidth + pixel % C::kTileQ * C::kStrideQ) * sizeof(uint2);
  }

  /// In each K step, a lane supplies all four channels of one tap. This returns that tap's offset in a window.
  static u32 tap_offset(int step) {
    const u32 tap = 4 * step + lane_index() % 4;
    return tap < kTaps ? (tap / C::kTapsQ * C::kDilationP * kWidth + tap % C::kTapsQ * C::kDilationQ) * sizeof(uint2)
                       : 0;
  }

  /// Loads the left operand of a K step from the windows of this lane's two pixels.
  static void load_step(u32 (&inputs)[4], const u32 (&windows)[2], u32 offset, int step) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      uint2 channels = shared_at<uint2>(windows[half] + offset);
      if (4 * step + 3 >= kTaps && 4 * step + lane_index() % 4 >= kTaps) channels = {};
      inputs[half] = channels.x;
      inputs[2 + half] = channels.y;
    }
  }

  uint2 weights_[kSteps][4];
  u32 offsets_[kSteps];
};

template <class C, class EpilogueOp>
void image_conv(const ImageArguments& args) {
  constexpr u32 kWarpsDown = kImageThreads / 32 / C::kWarpsAcross;
  const u32 worker = args.slabs.divide(blockIdx.x), slab = blockIdx.x - worker * args.slabs.value, warp = warp_index();
  const u32 first_output = slab * C::kWarpsAcross * kImageWarpOutputs,
            warp_output = warp % C::kWarpsAcross * kImageWarpOutputs;
  const u32 output = first_output + warp_output + lane_index() % 4 * 8;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const ImageWarp<C> multiplier(args, first_output, warp_output);

  ImageTile<C>::template for_each_tile<EpilogueOp>(args, worker, [&](auto store) {
#pragma unroll 1
    for (u32 first = warp / C::kWarpsAcross * 16; first < C::kTileP * C::kTileQ; first += 16 * kWarpsDown) {
      f32 accumulators[2][8];
      multiplier.multiply(accumulators, first + lane_index() / 4);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 pixel = first + lane_index() / 4 + 8 * half;
        store(pixel / C::kTileQ, pixel % C::kTileQ, output, accumulators[half]);
      }
    }
  });
}

}  // namespace warptune::gpu
