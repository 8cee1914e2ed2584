// What the host passes to the tile scheduler and to the split-K reduction. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// How tiles are assigned to clusters. A tile here is a whole cluster's, and a cluster may be one block.
struct SchedulerArguments {
  u32 cluster_shift;       ///< log2 of the blocks in a cluster.
  u32 cluster_rows_shift;  ///< log2 of the cluster's blocks along M.
  u32 first_tile;          ///< The tiles before this one belong to earlier launches.
  u32 whole_tiles;  ///< The tiles before this one are each computed by one cluster. The others are split along K.
  Divisor steps;    ///< The K steps of a tile.

  // Tiles are visited in bands, across each band first.
  Divisor batch_tiles;
  Divisor band_tiles;
  Divisor band_width;
  Divisor last_band_width;
  u32 last_band;
  u32 band_length;
  u32 bands_of_columns;

  // The K steps of all split tiles are divided into equal shares, one for each of the first `sharers` clusters.
  Divisor sharers;
  Divisor split_steps;
  u32 staggered;  ///< Set for stream-K, where a share need not end at the end of a tile.
  void* partial_sums;
  u32* arrivals;  ///< For each warp's part of a split tile, the warps that have written their partial sums.

  // With dynamic scheduling, a cluster has `static_tiles` fixed tiles, and claims further ones from the counter.
  u32 static_tiles;
  u32* tile_counter;
};

constexpr u32 kSettleThreads = 128;

/// The arguments of the separate reduction kernel that `settle=1` selects.
struct SettleArguments {
  SchedulerArguments scheduler;
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
