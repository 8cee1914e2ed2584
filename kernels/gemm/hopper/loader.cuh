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

  /// Asks L2 for those of the steps that fall to this reader.
  void prefetch(u32 reader, u32 batch, u32 row, u32 first_step, u32 steps) const {
#pragma unroll 1
    for (u32 step = args_.readers.remainder(reader); step < steps; step += args_.readers.value) {
#pragma unroll
      for (int slab = 0; slab < Tile::kSlabs; ++slab) prefetch_box(map_, box(batch, row, first_step + step, slab));
    }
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
    const auto [batch, row, column] = work.corner;
    const u32 steps = min(work.steps, args_.prefetch_steps), rows_shift = args_.schedule.cluster_rows_shift;
    left_.prefetch(column / C::kTileN >> (args_.schedule.cluster_shift - rows_shift), batch, row, work.first_step,
                   steps);
    right_.prefetch(row / C::kTileM >> rows_shift, batch, column, work.first_step, steps);
  }

 private:
  const HopperArguments& args_;
  TmaOperand<LeftTile<C>> left_;
  TmaOperand<RightTile<C>> right_;
};

}  // namespace warptune::gpu
