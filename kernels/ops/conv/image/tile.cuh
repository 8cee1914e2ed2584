// A tile of an input of up to 4 channels, in shared memory with its halo. Each pixel takes 8 bytes.
#pragma once

#include "kernels/ops/conv/image/arguments.h"
#include "kernels/ops/conv/pixel.cuh"

namespace warptune::gpu {

template <class C>
struct ImageTile {
  static constexpr int kHeight = input_height<C>(C::kTileP), kWidth = input_width<C>(C::kTileQ);
  static constexpr int kTaps = C::kTapsP * C::kTapsQ;
  static constexpr int kBatch = 6;  ///< A thread has the loads of this many pixels in flight.

  /// Returns a pixel's channels, padded to four with zeros.
  static uint2 load_pixel(const WindowView& view, i64 offset, bool exists) {
    const u16* from = static_cast<const u16*>(view.data) + offset;
    u32 channels[4] = {};
#pragma unroll
    for (int c = 0; c < C::kChannels; ++c) channels[c] = exists ? from[c * view.inner_steps[0]] : 0;
    return {channels[0] | channels[1] << 16, channels[2] | channels[3] << 16};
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

  /// Returns the weights of one tap and output, or zeros past the last tap or output.
  static uint2 load_weights(const ImageArguments& args, u32 output, u32 r, u32 s) {
    const WindowView& filter = args.filter;
    return load_pixel(filter, output * filter.outer_steps[3] + Digits{{0, s, r}}.dot(filter.inner_steps),
                      r < C::kTapsP && s < C::kTapsQ && output < args.epilogue.columns);
  }

  /// The whole block calls this. It loads each of the block's tiles and calls use(store), where store(p, q, first
  /// output, accumulators) writes 8 outputs of a pixel unless they lie outside the tensor.
  template <class EpilogueOp, class Use>
  static void for_each_tile(const ImageArguments& args, u32 worker, Use use) {
#pragma unroll 1
    for (u32 tile = worker; tile < args.tile_count; tile += args.workers) {
      const Digits corner = tile_corner<C>(args.tiles, tile);
      __syncthreads();
      load_input(args, corner);
      __syncthreads();
      const u32 first_pixel = output_pixel_index(args, corner);
      use([&](u32 p, u32 q, u32 output, const f32(&accumulators)[8]) {
        if (p < C::kTileP && corner.of[1] + p < args.height && corner.of[0] + q < args.width &&
            output < args.epilogue.columns)
          store_pixel<EpilogueOp, C::kStoresVectors>(args.epilogue, {0, first_pixel + p * args.width + q, output},
                                                     accumulators);
      });
    }
  }
};

}  // namespace warptune::gpu
