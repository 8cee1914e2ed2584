// The tile scheduler: which parts of the product a block computes, and in what order.
#pragma once

#include "kernels/mainloop/arguments.h"

namespace warptune::gpu {

/// A block's tile, and the K steps of it that the block computes.
struct WorkTile {
  Corner corner;
  u32 first_step;
  u32 steps;
  u32 split_tile;  ///< The tile's number among those that are split along K.
};

/// A block's place in its cluster.
struct ClusterPlace {
  u32 cluster, size, rank, row, column;

  explicit ClusterPlace(const SchedulerArguments& args, u32 block = blockIdx.x)
      : cluster(block >> args.cluster_shift),
        size(1U << args.cluster_shift),
        rank(block & (size - 1)),
        row(rank & ((1U << args.cluster_rows_shift) - 1)),
        column(rank >> args.cluster_rows_shift) {}
};

/// The first step of a cluster's share. Steps are numbered through all the split tiles.
inline u32 share_begin(const SchedulerArguments& args, u32 cluster) {
  return args.sharers.divide(cluster * args.split_steps.value);
}

/// The cluster whose share has this step.
inline u32 share_owner(const SchedulerArguments& args, u32 step) {
  return args.split_steps.divide((step + 1) * args.sharers.value - 1);
}

/// Every other band is walked backwards, so that it starts on what the last one left in L2.
template <int kTileM, int kTileN>
Corner corner_of_tile(const SchedulerArguments& args, u32 tile, u32 block) {
  const u32 batch = args.batch_tiles.divide(tile);
  tile -= batch * args.batch_tiles.value;
  const u32 band = args.band_tiles.divide(tile);
  tile -= band * args.band_tiles.value;
  const Divisor width = band == args.last_band ? args.last_band_width : args.band_width;
  const u32 walked = width.divide(tile);
  const u32 across = band * args.band_width.value + tile - walked * width.value;
  const u32 along = band % 2 == 0 ? walked : args.band_length - 1 - walked;

  const ClusterPlace place(args, block);
  const u32 row = (args.bands_of_columns ? along : across) << args.cluster_rows_shift;
  const u32 column = (args.bands_of_columns ? across : along) << (args.cluster_shift - args.cluster_rows_shift);
  return {batch, (row + place.row) * kTileM, (column + place.column) * kTileN};
}

/// Gives a block its whole tiles in a fixed order, and then its share of the split tiles, for split-K and stream-K
/// alike. All blocks of a cluster get the same K steps, in the same batch. C is either main loop's config.
template <auto C>
class StaticScheduler {
 public:
  explicit StaticScheduler(const SchedulerArguments& args)
      : args_(args), tile_(args.first_tile + ClusterPlace(args).cluster) {
    if (C.splits_tiles && tile_ < args.sharers.value) {
      step_ = share_begin(args, tile_);
      end_ = share_begin(args, tile_ + 1);
    }
  }

  bool done() const { return tile_ >= args_.whole_tiles && step_ == end_; }

  WorkTile next() {
    WorkTile work{.steps = args_.steps.value};
    u32 tile = tile_;
    if (!C.splits_tiles || tile_ < args_.whole_tiles) {
      tile_ += gridDim.x >> args_.cluster_shift;
    } else {
      work.split_tile = args_.steps.divide(step_);
      work.first_step = step_ - work.split_tile * work.steps;
      work.steps = min(work.steps - work.first_step, end_ - step_);
      step_ += work.steps;
      tile = args_.whole_tiles + work.split_tile;
    }
    work.corner = corner_of_tile<C.tile_m, C.tile_n>(args_, tile, blockIdx.x);
    return work;
  }

 private:
  const SchedulerArguments& args_;
  u32 tile_;
  u32 step_ = 0;
  u32 end_ = 0;
};

}  // namespace warptune::gpu
