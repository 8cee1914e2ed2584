// Gives the clusters their tiles of a grouped product.
#pragma once

#include "kernels/ops/experts/groups.cuh"
#include "kernels/ops/experts/hopper/arguments.h"

namespace warptune::gpu {

/// Each warp keeps its own position, and makes every call as a whole.
///
/// Without a `tile_counter`, the clusters take the tiles in turn. Tiles differ in rows, so clusters then drift apart:
/// some end late, and those that share weights no longer find them in L2. With one, a cluster claims its next tile as
/// it loads the last steps of this one, and posts the number to a circular queue in each of its blocks. The pipeline
/// keeps it from getting a whole queue ahead of any reader.
template <class Config>
class ExpertScheduler {
 public:
  /// The whole block calls this, and the cluster then synchronizes. It waits for the kernel before.
  static void prepare(const HopperExpertsArguments& args) {
    if (args.scheduler.tile_counter != nullptr && threadIdx.x < kTileQueueLength) {
      shared_at<u32>(queue_entry(args, threadIdx.x)) = kPhaseBit;
      if constexpr (kCluster > 1) fence_for_cluster();
    }
    wait_for_previous_kernel();
    Tiles::fill_table(args.grouped.groups, shared_base() + args.table_offset);
  }

  explicit ExpertScheduler(const HopperExpertsArguments& args)
      : args_(args), tiles_(args.grouped, shared_base() + args.table_offset) {}

  bool done() const { return number_ >= tiles_.count(); }
  /// How many tiles the cluster had before this one.
  u32 turn() const { return turn_; }

  /// The blocks of a cluster take the same weights, and divide a tile's rows. The last may get none.
  ExpertTile own_part() const {
    ExpertTile tile = tiles_[number_];
    if constexpr (kCluster > 1) {
      const int share = (tile.rows + kCluster * kGranule - 1) / (kCluster * kGranule) * kGranule;
      const int before = blockIdx.x % kCluster * share;
      tile.first_row += before;
      tile.rows = max(0, min(share, tile.rows - before));
    }
    return tile;
  }

  /// One of the producer's warps calls this once for each tile. Nobody can advance past the tile until then.
  void claim_next() const {
    if (args_.scheduler.tile_counter == nullptr || blockIdx.x % kCluster != 0) return;
    const u32 count = tiles_.count();
    if (lane_index() == 0) {
      const u32 next = clusters() + take_number(args_.scheduler.tile_counter, count);
#pragma unroll
      for (u32 rank = 0; rank < kCluster; ++rank) post_word(queue_entry(args_, turn_), rank, next | phase());
    }
    __syncwarp();
  }

  void advance() {
    number_ = args_.scheduler.tile_counter == nullptr ? number_ + clusters() : claimed();
    ++turn_;
  }

 private:
  static constexpr u32 kCluster = Config::kCluster, kGranule = Config::Widths::kGranule;
  using Tiles = GroupTiles<Config::kHopper.tile_m, kCluster * Config::kHopper.tile_n, kCluster * kGranule>;

  /// An entry's top bit flips with each pass through the queue, which tells a new entry from an old one.
  static constexpr u32 kPhaseBit = 1U << 31;
  static_assert(kTileQueueLength >= kMaxStages + 4);

  static u32 clusters() { return gridDim.x / kCluster; }
  static u32 queue_entry(const HopperExpertsArguments& args, u32 turn) {
    return shared_base() + args.pipeline.control_offset + kTileQueueOffset + turn % kTileQueueLength * 4;
  }
  u32 phase() const { return turn_ / kTileQueueLength * kPhaseBit; }

  /// A ping-pong consumer waits here for most of a tile, and must leave shared memory to the other.
  u32 claimed() const {
    for (;; __nanosleep(40)) {
      const u32 number = __shfl_sync(~0U, posted_word(queue_entry(args_, turn_)) ^ phase(), 0);
      if (number < kPhaseBit) return number;
    }
  }

  const HopperExpertsArguments& args_;
  Tiles tiles_;
  u32 number_ = blockIdx.x / kCluster;
  u32 turn_ = 0;
};

}  // namespace warptune::gpu
