// The operand loader for matrices: TMA boxes, multicast to the blocks of a cluster that need the same tile.
#pragma once

#include "kernels/device/tma.cuh"
#include "kernels/gemm/hopper/pipeline.cuh"
#include "kernels/gemm/hopper/shared_tile.cuh"
#include "kernels/gemm/schedule.cuh"

namespace warptune::gpu {

template <class Tile>
class TmaOperand {
 public:
  /// This block loads share number `share` for its peers, whose ranks start at `first_peer`.
  TmaOperand(const TensorMap& map, const TmaOperandArguments& args, u32 share, u32 first_peer)
      : map_(map), args_(args), share_row_(share * args.share_rows), peers_(args.peers << first_peer) {
    prefetch_map(map);
  }

  void load(const Stage& stage, u32 batch, u32 row, u32 step) const {
#pragma unroll
    for (int slab = 0; slab < Tile::kSlabs; ++slab) {
      const u32 to = stage.address + args_.offset + slab * args_.slab_bytes + share_row_ * kSlabRowBytes;
      if (args_.peers == 1) {
        load_box(to, map_, box(batch, row, step, slab), stage.full, args_.l2_policy);
      } else {
        multicast_box(to, map_, box(batch, row, step, slab), stage.full, peers_, args_.l2_policy);
      }
    }
  }

  void prefetch(u32 batch, u32 row, u32 step) const {
#pragma unroll
    for (int slab = 0; slab < Tile::kSlabs; ++slab) prefetch_box(map_, box(batch, row, step, slab));
  }

 private:
  BoxCorner box(u32 batch, u32 row, u32 step, int slab) const {
    const u32 k = step * Tile::kTileDepth;
    return {(Tile::kIsKMajor ? k : row) + slab * Tile::kSlabWidth, (Tile::kIsKMajor ? row : k) + share_row_,
            batch * args_.batched};
  }

  const TensorMap& map_;
  const TmaOperandArguments& args_;
  u32 share_row_;
  u16 peers_;
};

template <class C>
class MatrixLoader {
 public:
  MatrixLoader(const HopperArguments& args, const ClusterPlace& place)
      : args_(args),
        left_(args.left_map, args.left, place.column, place.row),
        right_(args.right_map, args.right, place.row, place.rank - place.row) {}

  void load(const Stage& stage, const Work& work, u32 step) const {
    left_.load(stage, work.corner.batch, work.corner.row, work.first_step + step);
    right_.load(stage, work.corner.batch, work.corner.column, work.first_step + step);
  }

  /// Starts the work's first steps on their way to L2, so that memory is busy while the kernel before ends.
  void prefetch(const Work& work) const {
    const u32 steps = min(work.steps, max(args_.left.prefetch_steps, args_.right.prefetch_steps));
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) prefetch_step(work, step);
  }

  void prefetch_ahead_of(const Work& work, u32 step) const {
    step += max(args_.left.prefetch_steps, args_.right.prefetch_steps);
    if (step < work.steps) prefetch_step(work, step);
  }

 private:
  void prefetch_step(const Work& work, u32 step) const {
    if (args_.left.prefetch_steps > 0) left_.prefetch(work.corner.batch, work.corner.row, work.first_step + step);
    if (args_.right.prefetch_steps > 0) right_.prefetch(work.corner.batch, work.corner.column, work.first_step + step);
  }

  const HopperArguments& args_;
  TmaOperand<LeftTile<C>> left_;
  TmaOperand<RightTile<C>> right_;
};

}  // namespace warptune::gpu
