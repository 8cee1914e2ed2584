// The operand loader for matrices: TMA boxes, multicast to the blocks of a cluster that need the same tile.
#pragma once

#include "kernels/mainloop/scheduler.cuh"
#include "kernels/mainloop/sm90/pipeline.cuh"
#include "kernels/mainloop/sm90/shared_tile.cuh"
#include "kernels/ptx/tma.cuh"

namespace warptune::gpu {

/// The producer constructs a loader from (arguments, ClusterPlace).
template <class L>
concept StageLoader = requires(const L loader, Stage stage, WorkTile work, u32 step) {
  loader.prefetch(work);           // Asks L2 for the start of the first tile. The previous kernel may still be running.
  loader.load(stage, work, step);  // Starts the copies of one K step, which signal `stage.full`.
  // They must write PipelineArguments::loaded_bytes, unless the loader has a method `bytes(work)` that says otherwise.
};

/// This block's part in filling an operand's tile for all its peers.
struct TileShare {
  /// The block is number `share` among its peers, whose ranks start at `first_peer`.
  TileShare(const TensorMap& map, const TmaOperandArguments& args, u32 share, u32 first_peer)
      : map(map), args(args), first_row(share * args.share_rows), peers(args.peers << first_peer) {
    prefetch_map(map);
  }

  static TileShare left(const HopperArguments& args, const ClusterPlace& place) {
    return {args.left_map, args.left, place.column, place.row};
  }
  static TileShare right(const HopperArguments& args, const ClusterPlace& place) {
    return {args.right_map, args.right, place.row, place.rank - place.row};
  }

  /// The third operand is shared like the one whose side it is on.
  static TileShare third(const HopperArguments& args, const ClusterPlace& place, bool is_left) {
    return {args.third_map, args.third, is_left ? place.column : place.row,
            is_left ? place.row : place.rank - place.row};
  }

  u32 destination(const Stage& stage, int slab) const {
    return stage.address + args.offset + slab * args.slab_bytes + first_row * kSlabRowBytes;
  }

  const TensorMap& map;
  const TmaOperandArguments& args;
  u32 first_row;  ///< Where the share starts in each slab.
  u16 peers;
};

template <class Tile>
class TmaOperand {
 public:
  explicit TmaOperand(const TileShare& share) : share_(share) {}

  /// `batch` is one index, or the three outer coordinates of a deeper tensor.
  template <class Batch>
  void load(const Stage& stage, const Batch& batch, u32 row, u32 step) const {
    load(share_.map, stage, batch, row, step);
  }

  /// Leaves out the rows from `size` on. What the stage holds in their place is arbitrary.
  void load_trimmed(const TensorMap& edge_map, u32 size, const Stage& stage, u32 batch, u32 row, u32 step) const {
    const int left = size - row - share_.first_row;
    if (Tile::kIsKMajor && left <= 0) return;
    load(Tile::kIsKMajor && left < static_cast<int>(share_.args.share_rows) ? edge_map : share_.map, stage, batch, row,
         step);
  }

  /// The bytes that load_trimmed() leaves out, summed over all the peers.
  u32 trimmed_bytes(u32 size, u32 row, int empty_slices) const {
    const int row_bytes = Tile::kSlabs > 1 ? Tile::kSlabs * kSlabRowBytes : kSlabRowBytes - 32 * empty_slices;
    const int rows = share_.args.slab_rows, missing = row + rows - size;
    return Tile::kIsKMajor ? min(max(missing, 0), rows) * row_bytes : 0;
  }

  template <class Batch>
  void prefetch(const Batch& batch, u32 row, u32 step) const {
#pragma unroll
    for (int slab = 0; slab < Tile::kSlabs; ++slab) prefetch_box(share_.map, box(batch, row, step, slab));
  }

 private:
  template <class Batch>
  void load(const TensorMap& map, const Stage& stage, const Batch& batch, u32 row, u32 step) const {
#pragma unroll
    for (int slab = 0; slab < Tile::kSlabs; ++slab) {
      const u32 to = share_.destination(stage, slab);
      if (share_.args.peers == 1) {
        load_box(to, map, box(batch, row, step, slab), stage.full, share_.args.l2_policy);
      } else {
        multicast_box(to, map, box(batch, row, step, slab), stage.full, share_.peers, share_.args.l2_policy);
      }
    }
  }

  BoxCorner box(u32 batch, u32 row, u32 step, int slab) const {
    const u32 k = step * Tile::kTileDepth;
    return {(Tile::kIsKMajor ? k : row) + slab * Tile::kSlabWidth, (Tile::kIsKMajor ? row : k) + share_.first_row,
            batch * share_.args.batched};
  }

  DeepBoxCorner box(const u32 (&outer)[3], u32 row, u32 step, int slab) const {
    const BoxCorner inner = box(0U, row, step, slab);
    return {inner.x, inner.y, {outer[0], outer[1], outer[2]}};
  }

  TileShare share_;
};

/// Visits the K steps of an operand that this block prefetches into L2, which keeps memory busy while the previous
/// kernel ends. The clusters that read the same tile divide its first steps among themselves.
template <HopperConfig C, bool kLeft, class Visit>
void for_steps_to_prefetch(const HopperArguments& args, const WorkTile& work, Visit visit) {
  const u32 rows_shift = args.scheduler.cluster_rows_shift, columns_shift = args.scheduler.cluster_shift - rows_shift;
  const u32 reader = kLeft ? work.corner.column / C.tile_n >> columns_shift : work.corner.row / C.tile_m >> rows_shift;
  const Divisor& readers = kLeft ? args.left.readers : args.right.readers;
#pragma unroll 1
  for (u32 step = readers.remainder(reader); step < min(work.steps, args.prefetch_steps); step += readers.value) {
    visit(work.first_step + step);
  }
}

template <HopperConfig C>
class MatrixLoader {
 public:
  MatrixLoader(const HopperArguments& args, const ClusterPlace& place)
      : args_(args), left_(TileShare::left(args, place)), right_(TileShare::right(args, place)) {}

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    left_.load(stage, work.corner.batch, work.corner.row, work.first_step + step);
    right_.load(stage, work.corner.batch, work.corner.column, work.first_step + step);
  }

  void prefetch(const WorkTile& work) const {
    const Corner at = work.corner;
    for_steps_to_prefetch<C, true>(args_, work, [&](u32 step) { left_.prefetch(at.batch, at.row, step); });
    for_steps_to_prefetch<C, false>(args_, work, [&](u32 step) { right_.prefetch(at.batch, at.column, step); });
  }

 protected:
  const HopperArguments& args_;
  TmaOperand<LeftTile<C>> left_;
  TmaOperand<RightTile<C>> right_;
};

/// TMA is slow to fill rows that do not exist, and only accumulators that are never stored depend on them.
template <HopperConfig C>
class TrimmingLoader : public MatrixLoader<C> {
 public:
  TrimmingLoader(const TrimmedArguments& args, const ClusterPlace& place)
      : MatrixLoader<C>(args, place), edges_(args) {}

  u32 bytes(const WorkTile& work) const {
    const HopperArguments& args = this->args_;
    return args.pipeline.loaded_bytes - this->left_.trimmed_bytes(args.epilogue.rows, work.corner.row, C.empty_slices) -
           this->right_.trimmed_bytes(args.epilogue.columns, work.corner.column, C.empty_slices);
  }

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    const HopperArguments& args = this->args_;
    const auto [batch, row, column] = work.corner;
    this->left_.load_trimmed(edges_.left_edge_map, args.epilogue.rows, stage, batch, row, work.first_step + step);
    this->right_.load_trimmed(edges_.right_edge_map, args.epilogue.columns, stage, batch, column,
                              work.first_step + step);
  }

 private:
  const TrimmedArguments& edges_;
};

}  // namespace warptune::gpu
