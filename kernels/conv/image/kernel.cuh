// A correlation of an input of up to 4 channels, such as an image, on the tensor cores.
//
// A tile's input lies in shared memory with its border, 8 bytes a pixel. A warp keeps the weights of 32 outputs in
// registers. In each instruction a lane gives all channels of one tap, and it gets 8 neighbouring outputs.
#pragma once

#include "kernels/conv/image/arguments.h"
#include "kernels/conv/pixel.cuh"
#include "kernels/device/mma_sync.cuh"

namespace warptune::gpu {

template <class C>
class ImageWarp {
 public:
  /// The whole block makes these. Its outputs start at `first_output`, and this warp's `own_output` after that.
  ImageWarp(const ImageArguments& args, u32 first_output, u32 own_output) {
    const WindowView& filter = args.filter;
#pragma unroll 4
    for (u32 item = threadIdx.x; item < C::kWarpsAcross * kImageWarpOutputs * 4 * kSteps; item += kImageThreads) {
      const u32 output = first_output + item / (4 * kSteps), tap = item % (4 * kSteps);
      const i64 offset =
          output * filter.outer_steps[3] + Digits{{0, tap % C::kTapsQ, tap / C::kTapsQ}}.dot(filter.inner_steps);
      shared_at<uint2>(shared_base() + item * sizeof(uint2)) =
          load_pixel(filter, offset, tap < kTaps && output < args.epilogue.columns);
    }
    __syncthreads();
    const u32 output = own_output + lane_index() / 8 * 8 + lane_index() / 4 % 2;
    const u32 own = shared_base() + (output * 4 * kSteps + lane_index() % 4) * sizeof(uint2);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const u32 tap = 4 * step + lane_index() % 4;
      offsets_[step] =
          tap < kTaps ? (tap / C::kTapsQ * C::kDilationP * kWidth + tap % C::kTapsQ * C::kDilationQ) * sizeof(uint2)
                      : 0;
#pragma unroll
      for (int group = 0; group < 4; ++group)
        weights_[step][group] = shared_at<uint2>(own, (2 * group * kSteps + step) * 4 * sizeof(uint2));
    }
  }

  /// The whole block calls this.
  static void load_input(const ImageArguments& args, const Digits& corner) {
    const WindowView& view = args.input;
    const u32 top = view.bounds[1].lower + corner.of[1] * C::kStrideP,
              left = view.bounds[0].lower + corner.of[0] * C::kStrideQ;
    const u32 rows = view.holds(2, corner, {}) ? view.bounds[1].size : 0;
    const i64 first = corner.dot(view.outer_steps);
#pragma unroll 1
    for (u32 start = threadIdx.x; start < kHeight * kWidth; start += kBatch * kImageThreads) {
      uint2 pixels[kBatch];
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        const u32 pixel = start + n * kImageThreads, y = pixel / kWidth, x = pixel % kWidth;
        pixels[n] = load_pixel(view, first + y * args.row_stride + x * args.column_stride,
                               y < kHeight && top + y < rows && left + x < view.bounds[0].size);
      }
#pragma unroll
      for (int n = 0; n < kBatch; ++n) {
        if (start + n * kImageThreads < kHeight * kWidth)
          shared_at<uint2>(shared_base() + start * sizeof(uint2), n * kImageThreads * sizeof(uint2)) = pixels[n];
      }
    }
  }

  /// Sums 16 pixels of the tile. This lane gives, and gets, those at `pixels`.
  void multiply(f32 (&sums)[2][8], const u32 (&pixels)[2]) const {
    u32 addresses[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 pixel = min(pixels[half], C::kTileP * C::kTileQ - 1);
      addresses[half] =
          shared_base() + (pixel / C::kTileQ * C::kStrideP * kWidth + pixel % C::kTileQ * C::kStrideQ) * sizeof(uint2);
    }
    f32 by_group[4][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      uint2 upper = shared_at<uint2>(addresses[0] + offsets_[step]),
            lower = shared_at<uint2>(addresses[1] + offsets_[step]);
      if (4 * step + 3 >= kTaps && 4 * step + lane_index() % 4 >= kTaps) upper = lower = {};
#pragma unroll
      for (int group = 0; group < 4; ++group) {
        mma<typename C::Element>(by_group[group], {upper.x, lower.x, upper.y, lower.y}, weights_[step][group].x,
                                 weights_[step][group].y);
      }
    }
#pragma unroll
    for (int n = 0; n < 16; ++n) sums[n / 8][n % 8] = by_group[n % 8 / 2][n / 8 * 2 + n % 2];
  }

 private:
  static constexpr int kHeight = (C::kTileP - 1) * C::kStrideP + (C::kTapsP - 1) * C::kDilationP + 1;
  static constexpr int kWidth = (C::kTileQ - 1) * C::kStrideQ + (C::kTapsQ - 1) * C::kDilationQ + 1;
  static constexpr int kTaps = C::kTapsP * C::kTapsQ, kSteps = (kTaps + 3) / 4;
  static constexpr int kBatch = 6;  ///< Pixels that a thread has on their way at once.

  /// Its channels, padded with zeros.
  static uint2 load_pixel(const WindowView& view, i64 offset, bool exists) {
    const u16* from = static_cast<const u16*>(view.data) + offset;
    u32 channels[4] = {};
#pragma unroll
    for (int c = 0; c < C::kChannels; ++c) channels[c] = exists ? from[c * view.inner_steps[0]] : 0;
    return {channels[0] | channels[1] << 16, channels[2] | channels[3] << 16};
  }

  uint2 weights_[kSteps][4];
  u32 offsets_[kSteps];
};

template <class C, class Formula>
void image_conv(const ImageArguments& args) {
  constexpr u32 kSharers = kImageThreads / 32 / C::kWarpsAcross;
  const u32 worker = args.slabs.divide(blockIdx.x), slab = blockIdx.x - worker * args.slabs.value, warp = warp_index();
  const u32 first_output = slab * C::kWarpsAcross * kImageWarpOutputs,
            own_output = warp % C::kWarpsAcross * kImageWarpOutputs;
  const u32 output = first_output + own_output + lane_index() % 4 * 8;
  wait_for_previous_kernel();
  let_next_kernel_start();
  const ImageWarp<C> own(args, first_output, own_output);

#pragma unroll 1
  for (u32 tile = worker; tile < args.tile_count; tile += args.workers) {
    const Digits corner = tile_corner<C>(args.tiles, tile);
    __syncthreads();
    ImageWarp<C>::load_input(args, corner);
    __syncthreads();
    const u32 first_row =
        ((corner.of[3] * args.depth + corner.of[2]) * args.height + corner.of[1]) * args.width + corner.of[0];
#pragma unroll 1
    for (u32 first = warp / C::kWarpsAcross * 16; first < C::kTileP * C::kTileQ; first += 16 * kSharers) {
      const u32 pixels[2] = {first + lane_index() / 4, first + lane_index() / 4 + 8};
      f32 sums[2][8];
      own.multiply(sums, pixels);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const u32 p = pixels[half] / C::kTileQ, q = pixels[half] % C::kTileQ;
        if (p < C::kTileP && corner.of[1] + p < args.height && corner.of[0] + q < args.width &&
            output < args.epilogue.columns) {
          store_pixel<Formula, C::kStoresVectors>(args.epilogue, {0, first_row + p * args.width + q, output},
                                                  sums[half]);
        }
      }
    }
  }
}

}  // namespace warptune::gpu
