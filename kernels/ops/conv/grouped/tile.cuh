// A tile's input in shared memory. It is loaded once, with its halo, and each tap reads it at another offset.
#pragma once

#include "kernels/ops/conv/fragment.cuh"
#include "kernels/ops/conv/grouped/arguments.h"
#include "kernels/ops/conv/pixel.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

template <class C>
struct GroupedTile {
  using T = typename C::Element;
  static constexpr int kHeight = input_height<C>(C::kTileP), kWidth = input_width<C>(C::kTileQ);
  /// A window is cut into chunks of 8 channels of one tap. One mma.sync takes two chunks.
  static constexpr int kChunksPerTap = C::kGroupChannels / 8;
  static constexpr int kChunks = C::kTapsP * C::kTapsQ * kChunksPerTap;

  static Digits position_of(u32 chunk) { return filter_position<C>(chunk / kChunksPerTap, chunk % kChunksPerTap * 8); }

  /// The byte offset of a chunk within a window.
  static u32 offset_of(int chunk) {
    const Digits at = position_of(min(chunk, kChunks - 1));
    return (at.of[2] * C::kDilationP * kWidth + at.of[1] * C::kDilationQ) * kGroupedPitch + 2 * at.of[0];
  }

  /// The byte offset of the window of one of the tile's output pixels.
  static u32 offset_of_window(u32 pixel) {
    return (pixel / C::kTileQ * C::kStrideP * kWidth + pixel % C::kTileQ * C::kStrideQ) * kGroupedPitch;
  }

  static void load_input(const GroupedArguments& args, const Digits& corner, u32 first_channel, u32 to) {
    const WindowView& view = args.input;
    const u32 vector = threadIdx.x % 8, channel = first_channel + 8 * vector;
    const T* from = static_cast<const T*>(view.data) + corner.dot(view.outer_steps) + channel;
    const bool exists = channel < args.channels && view.holds(2, corner, {});
    const u32 top = view.bounds[1].lower + corner.of[1] * C::kStrideP,
              left = view.bounds[0].lower + corner.of[0] * C::kStrideQ;
#pragma unroll 4
    for (u32 pixel = threadIdx.x / 8; pixel < kHeight * kWidth; pixel += kGroupedThreads / 8) {
      const u32 y = pixel / kWidth, x = pixel % kWidth;
      copy_async<16>(to + pixel * kGroupedPitch + 16 * vector, from + y * args.row_stride + x * args.column_stride,
                     exists && top + y < view.bounds[1].size && left + x < view.bounds[0].size);
    }
  }
};

}  // namespace warptune::gpu
