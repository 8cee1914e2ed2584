// The Hopper main loop with loaders of sliding windows. TMA walks the pixels and fills the padding with zeros.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/conv/hopper/arguments.h"
#include "kernels/ptx/im2col.cuh"

namespace warptune::gpu {

/// Loads this block's share of a slab: one tap's channels from `channel` on, for the pixels from `pixel` on.
template <int kRank>
void load_windows(const TileShare& share, const Im2colArguments& args, const Stage& stage, int slab, u32 pixel,
                  u32 channel, const Digits& term) {
  const Digits first = args.pixels.split(pixel + share.first_row);
  WindowCorner<kRank> corner{.channel = channel, .image = first.of[3]};
#pragma unroll
  for (int axis = 0; axis < kRank; ++axis) {
    corner.pixel[axis] = args.lower[axis] + first.of[axis] * args.stride[axis];
    corner.tap[axis] = term.of[axis + 1] * args.dilation[axis];
  }
  if (share.args.peers == 1) {
    load_im2col(share.destination(stage, slab), share.map, corner, stage.full, share.args.l2_policy);
  } else {
    multicast_im2col(share.destination(stage, slab), share.map, corner, stage.full, share.peers, share.args.l2_policy);
  }
}

/// Pixels by outputs. A step is one tap of one block of channels.
template <class C>
class CorrelationLoader {
 public:
  CorrelationLoader(const HopperConvArguments& args, const ClusterPlace& place)
      : args_(args),
        windows_(C::kSwapped ? TileShare::right(args.hopper, place) : TileShare::left(args.hopper, place)),
        filter_(C::kSwapped ? TileShare::left(args.hopper, place) : TileShare::right(args.hopper, place)) {}

  void load(const Stage& stage, const Work& work, u32 step) const {
    const Digits term = args_.im2col.terms.split(work.first_step + step);
    const u32 channel = work.corner.batch * args_.im2col.group_channels + term.of[0] * C::kTileK;
#pragma unroll
    for (int slab = 0; slab < Windows::kSlabs; ++slab) {
      load_windows<C::kRank>(windows_, args_.im2col, stage, slab, C::kSwapped ? work.corner.column : work.corner.row,
                             channel + slab * Windows::kSlabWidth, term);
    }
    const Corner at = filter_corner(work, term);
    filter_.load(stage, at.batch, at.row, at.column);
  }

  void prefetch(const Work& work) const {
    for_steps_to_prefetch<C, C::kSwapped>(args_.hopper, work, [&](u32 step) {
      const Corner at = filter_corner(work, args_.im2col.terms.split(step));
      filter_.prefetch(at.batch, at.row, at.column);
    });
  }

 private:
  using Windows = SharedTile<C::kElementBytes, 64, C::kTileK, true>;
  using Filter = SharedTile<C::kElementBytes, C::kSwapped ? C::kTileM : C::kTileN, C::kTileK,
                            C::kSwapped ? C::kLeftKMajor : C::kRightKMajor>;

  /// The tap, the first output and the step.
  Corner filter_corner(const Work& work, const Digits& term) const {
    const Im2colArguments& args = args_.im2col;
    u32 tap = args.first_tap;
#pragma unroll
    for (int axis = 0; axis < C::kRank; ++axis) tap += term.of[axis + 1] * args.tap_steps[axis];
    const u32 group = work.corner.batch, output = C::kSwapped ? work.corner.row : work.corner.column;
    return {tap, group * args.group_rows + output, group * args.group_steps + term.of[0]};
  }

  const HopperConvArguments& args_;
  TileShare windows_;
  TmaOperand<Filter> filter_;
};

/// Outputs by channels and taps. A step is a run of pixels, and each slab has a tap of its own.
template <class C>
class WeightGradientLoader {
 public:
  WeightGradientLoader(const HopperConvArguments& args, const ClusterPlace& place)
      : args_(args), gradient_(TileShare::left(args.hopper, place)), windows_(TileShare::right(args.hopper, place)) {}

  void load(const Stage& stage, const Work& work, u32 step) const {
    constexpr u32 kWidth = RightTile<C>::kSlabWidth;
    const Im2colArguments& args = args_.im2col;
    step += work.first_step;
    gradient_.load(stage, work.corner.batch, work.corner.row, step);
    u32 first_term = work.corner.column / kWidth;
    asm volatile("" : "+r"(first_term));  // The producer has too few registers to keep every slab's tap.
#pragma unroll
    for (int slab = 0; slab < RightTile<C>::kSlabs; ++slab) {
      const Digits term = args.terms.split(min(first_term + slab, args.last_term));
      load_windows<C::kRank>(windows_, args, stage, slab, step * C::kTileK,
                             work.corner.batch * args.group_channels + term.of[0] * kWidth, term);
    }
  }

  void prefetch(const Work& work) const {
    for_steps_to_prefetch<C, true>(args_.hopper, work,
                                   [&](u32 step) { gradient_.prefetch(work.corner.batch, work.corner.row, step); });
  }

 private:
  const HopperConvArguments& args_;
  TmaOperand<LeftTile<C>> gradient_;
  TileShare windows_;
};

template <class C, class Formula>
void hopper_conv(const HopperConvArguments& args) {
  run_hopper<C, Formula, typename C::Loader>(args.hopper, args);
}

}  // namespace warptune::gpu
