// What the host passes to every GEMM kernel. Shared by host and device code.
//
// A kernel computes left[rows, k] times right[columns, k]. That is a times b, or with `swap` b times a, transposed.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

/// A batch of matrices in global memory. Strides are in elements.
struct View {
  void* data;
  i64 batch_stride;
  i64 row_stride;
  i64 column_stride;
};

/// How tiles are dealt to clusters. A tile here is a whole cluster's, and a cluster may be one block.
struct ScheduleArguments {
  u32 cluster_shift;       ///< log2 of the blocks in a cluster.
  u32 cluster_rows_shift;  ///< log2 of those that lie one below the other.
  u32 first_tile;          ///< Those before it belong to earlier launches.
  u32 whole_tiles;         ///< The first tiles, each computed by one cluster.
  Divisor steps;           ///< Along K, in a tile.

  // Tiles are walked in bands, across each band first.
  Divisor batch_tiles;
  Divisor band_tiles;
  Divisor band_width;
  Divisor last_band_width;
  u32 last_band;
  u32 band_length;
  u32 bands_of_columns;

  // The steps of the remaining tiles are dealt evenly to the first clusters.
  Divisor sharers;
  Divisor shared_steps;
  u32 staggered;  ///< A share does not end where a tile does.
  void* partial_sums;
  u32* arrivals;

  // In a dynamic schedule, a cluster draws its tiles from a counter once it has had so many.
  u32 fixed_turns;
  u32* draws;
};

constexpr int kMaxEpilogueOperands = 8;
constexpr int kMaxScalars = 8;

/// Among the bits of a formula's inputs, whose lowest are its operands'.
constexpr u32 kSumsUsed = 1U << 31;

constexpr int kMaxCoordinates = kMaxModes;

/// A tensor over the output's batches, rows and columns. Where these run over several of its axes, they have a step for
/// each.
struct NestedView {
  View flat;
  i64 row_steps[kDigits];
  i64 column_steps[kDigits];
  i64 batch_steps[kDigits];
};

/// A coordinate of the problem is origin + step * digit + batch_step * batch.
struct CoordinateArguments {
  u32 origin, step, batch_step;
};

/// A tensor whose rows are reached through another, of row numbers.
struct RowTable {
  const void* index;
  u32 is_wide;  ///< The numbers are i64, not i32.
  u32 rows;
  i64 row_stride;
};

struct EpilogueArguments {
  u32 rows;
  u32 columns;
  NestedView output;
  double scalars[kMaxScalars];
  NestedView operands[kMaxEpilogueOperands];
  Nest row_nest;
  Nest column_nest;
  Nest batch_nest;
  u32 first_digit_limit;  ///< Nested columns whose first digit reaches this are padding.
  CoordinateArguments coordinates[kMaxCoordinates];
  RowTable table;  ///< Of a scattered output, whose row steps then lead through the index.
};

constexpr u32 kSettleThreads = 128;

struct SettleArguments {
  ScheduleArguments schedule;
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
