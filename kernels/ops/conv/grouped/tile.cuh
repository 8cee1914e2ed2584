// A tile's input in shared memory. It is loaded once, with its border, and each tap reads it at a shift.
#pragma once

#include "kernels/ops/conv/grouped/arguments.h"
#include "kernels/ops/conv/pixel.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

template <class C>
struct GroupedTile {
  using T = typename C::Element;
  static constexpr int kHeight = (C::kTileP - 1) * C::kStrideP + (C::kTapsP - 1) * C::kDilationP + 1;
  static constexpr int kWidth = (C::kTileQ - 1) * C::kStrideQ + (C::kTapsQ - 1) * C::kDilationQ + 1;
  /// A window goes in runs of 8 channels of one tap, two runs to an instruction.
  static constexpr int kRunsPerTap = C::kGroupChannels / 8;
  static constexpr int kRuns = C::kTapsP * C::kTapsQ * kRunsPerTap;

  static Digits term_of(u32 run) {
    const u32 tap = run / kRunsPerTap;
    return {{run % kRunsPerTap * 8, tap % C::kTapsQ, tap / C::kTapsQ, 0}};
  }

  static u32 offset_of(int run) {
    const Digits term = term_of(min(run, kRuns - 1));
    return (term.of[2] * C::kDilationP * kWidth + term.of[1] * C::kDilationQ) * kGroupedPitch + 2 * term.of[0];
  }

  /// Of the window of a pixel of the tile.
  static u32 offset_of_window(u32 pixel) {
    return (pixel / C::kTileQ * C::kStrideP * kWidth + pixel % C::kTileQ * C::kStrideQ) * kGroupedPitch;
  }

  static void load_input(const GroupedArguments& args, const Digits& corner, u32 first_channel, u32 to) {
    const WindowView& view = args.input;
    const u32 piece = threadIdx.x % 8, channel = first_channel + 8 * piece;
    const T* from = static_cast<const T*>(view.data) + corner.dot(view.outer_steps) + channel;
    const bool exists = channel < args.channels && view.holds(2, corner, {});
    const u32 top = view.bounds[1].lower + corner.of[1] * C::kStrideP,
              left = view.bounds[0].lower + corner.of[0] * C::kStrideQ;
#pragma unroll 4
    for (u32 pixel = threadIdx.x / 8; pixel < kHeight * kWidth; pixel += kGroupedThreads / 8) {
      const u32 y = pixel / kWidth, x = pixel % kWidth;
      copy_async<16>(to + pixel * kGroupedPitch + 16 * piece, from + y * args.row_stride + x * args.column_stride,
                     exists && top + y < view.bounds[1].size && left + x < view.bounds[0].size);
    }
  }
};

}  // namespace warptune::gpu
