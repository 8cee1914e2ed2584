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

/// The product is pixels by output channels. A step is one tap of one block of channels.
template <HopperConfig C, int kRank, bool kSwapped>
class CorrelationLoader {
 public:
  CorrelationLoader(const HopperConvArguments& args, const ClusterPlace& place)
      : args_(args),
        windows_(kSwapped ? TileShare::right(args, place) : TileShare::left(args, place)),
        filter_(kSwapped ? TileShare::left(args, place) : TileShare::right(args, place)) {}

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    const Digits term = args_.im2col.terms.split(work.first_step + step);
    const u32 channel = work.corner.batch * args_.im2col.group_channels + term.of[0] * C.tile_k;
#pragma unroll
    for (int slab = 0; slab < Windows::kSlabs; ++slab) {
      load_windows<kRank>(windows_, args_.im2col, stage, slab, kSwapped ? work.corner.column : work.corner.row,
                          channel + slab * Windows::kSlabWidth, term);
    }
    const Corner at = filter_corner(work, term);
    filter_.load(stage, at.batch, at.row, at.column);
  }

  void prefetch(const WorkTile& work) const {
    for_steps_to_prefetch<C, kSwapped>(args_, work, [&](u32 step) {
      const Corner at = filter_corner(work, args_.im2col.terms.split(step));
      filter_.prefetch(at.batch, at.row, at.column);
    });
  }

 private:
  using Windows = SharedTile<C.element_bytes, 64, C.tile_k, true>;
  using Filter = SharedTile<C.element_bytes, kSwapped ? C.tile_m : C.tile_n, C.tile_k,
                            kSwapped ? C.left_k_major : C.right_k_major>;

  /// Returns the tap as the batch, the first output channel as the row, and the K step as the column.
  Corner filter_corner(const WorkTile& work, const Digits& term) const {
    const Im2colArguments& args = args_.im2col;
    u32 tap = args.first_tap;
#pragma unroll
    for (int axis = 0; axis < kRank; ++axis) tap += term.of[axis + 1] * args.tap_steps[axis];
    const u32 group = work.corner.batch, output = kSwapped ? work.corner.row : work.corner.column;
    return {tap, group * args.group_rows + output, group * args.group_steps + term.of[0]};
  }

  const HopperConvArguments& args_;
  TileShare windows_;
  TmaOperand<Filter> filter_;
};

/// The product is output channels by input channels and taps. A step is a run of pixels, and each slab has a tap of its
/// own.
template <HopperConfig C, int kRank>
class WeightGradientLoader {
 public:
  WeightGradientLoader(const HopperConvArguments& args, const ClusterPlace& place)
      : args_(args), gradient_(TileShare::left(args, place)), windows_(TileShare::right(args, place)) {}

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    constexpr u32 kWidth = RightTile<C>::kSlabWidth;
    const Im2colArguments& args = args_.im2col;
    step += work.first_step;
    gradient_.load(stage, work.corner.batch, work.corner.row, step);
    u32 first_term = work.corner.column / kWidth;
    asm volatile("" : "+r"(first_term));  // The producer has too few registers to keep every slab's tap.
#pragma unroll
    for (int slab = 0; slab < RightTile<C>::kSlabs; ++slab) {
      const Digits term = args.terms.split(min(first_term + slab, args.last_term));
      load_windows<kRank>(windows_, args, stage, slab, step * C.tile_k,
                          work.corner.batch * args.group_channels + term.of[0] * kWidth, term);
    }
  }

  void prefetch(const WorkTile& work) const {
    for_steps_to_prefetch<C, true>(args_, work,
                                   [&](u32 step) { gradient_.prefetch(work.corner.batch, work.corner.row, step); });
  }

 private:
  const HopperConvArguments& args_;
  TmaOperand<LeftTile<C>> gradient_;
  TileShare windows_;
};

template <class Config, class EpilogueOp>
void hopper_conv(const HopperConvArguments& args) {
  run_hopper<Config, EpilogueOp, typename Config::Loader>(args);
}

}  // namespace warptune::gpu
