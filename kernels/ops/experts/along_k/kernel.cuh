// The Hopper main loop for the gradients of experts' weights. Each batch sums over one group, of any length.
//
// An operand's map has the axes (row or column, term of a window, the window's first term). A group's first step is
// the partial one. Its box starts before its window, where TMA fills in zeros, so no other group's term is read.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/experts/along_k/arguments.h"
#include "kernels/ops/experts/groups.cuh"

namespace warptune::gpu {

/// In its tiles, `first_step` is the group's first term, and `split_tile` the terms that the first step lacks.
template <HopperConfig C>
class RaggedSumScheduler : public HopperStaticScheduler<C> {
 public:
  RaggedSumScheduler(const RaggedSumArguments& args, WarpRole role)
      : HopperStaticScheduler<C>(args, role), groups_(args.groups), role_(role) {
    wait_for_previous_kernel();
  }

  WorkTile next() {
    WorkTile work = HopperStaticScheduler<C>::next();
    const u32 start = end_of(groups_, work.corner.batch - 1);
    u32 terms = max(end_of(groups_, work.corner.batch), start) - start;
    if (role_ == WarpRole::kConsumer) terms = __shfl_sync(~0U, terms, 0);
    work.steps = max((terms + C.tile_k - 1) / C.tile_k, 1U);
    work.first_step = start;
    work.split_tile = work.steps * C.tile_k - terms;
    return work;
  }

 private:
  const Groups& groups_;
  WarpRole role_;
};

template <HopperConfig C>
class RaggedSumLoader {
 public:
  RaggedSumLoader(const HopperArguments& args, const ClusterPlace& place)
      : left_(TileShare::left(args, place)), right_(TileShare::right(args, place)) {}

  void prefetch(const WorkTile&) const {}

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    const u32 missing = step == 0 ? work.split_tile : 0;
    const u32 window = work.first_step + step * C.tile_k + missing - work.split_tile;
    load_slabs<LeftTile<C>>(left_, stage, {work.corner.row, left_.first_row - missing, window});
    load_slabs<RightTile<C>>(right_, stage, {work.corner.column, right_.first_row - missing, window});
  }

 private:
  template <class Tile>
  static void load_slabs(const TileShare& share, const Stage& stage, BoxCorner corner) {
#pragma unroll
    for (int slab = 0; slab < Tile::kSlabs; ++slab, corner.x += Tile::kSlabWidth) {
      if (share.args.peers == 1) {
        load_box(share.destination(stage, slab), share.map, corner, stage.full, share.args.l2_policy);
      } else {
        multicast_box(share.destination(stage, slab), share.map, corner, stage.full, share.peers, share.args.l2_policy);
      }
    }
  }

  TileShare left_, right_;
};

template <class Config, class EpilogueOp>
void hopper_ragged_sum(const RaggedSumArguments& args) {
  run_hopper<Config, EpilogueOp, RaggedSumLoader<Config::kHopper>, RaggedSumScheduler<Config::kHopper>>(args);
}

}  // namespace warptune::gpu
