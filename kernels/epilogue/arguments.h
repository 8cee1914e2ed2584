// What the host passes to every kernel's epilogue. Shared by host and device code.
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

/// Where a piece of the output starts, in elements.
struct Corner {
  u32 batch, row, column;

  [[nodiscard]] constexpr Corner moved(u32 rows, u32 columns) const { return {batch, row + rows, column + columns}; }
};

constexpr int kMaxEpilogueOperands = 8;
constexpr int kMaxScalars = 8;

/// In the mask of the inputs that a formula uses, this bit stands for the accumulators, and bit t for operand t.
constexpr u32 kAccumulatorsUsed = 1U << 31;

constexpr int kMaxCoordinates = kMaxModes;

/// A tensor over the output's batches, rows and columns. If one of those runs over several of the tensor's axes, it has
/// a step for each axis.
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

/// A tensor whose rows are looked up in an index tensor of row numbers.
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
  RowTable table;  ///< Used if the output is scattered. Its row steps then address the table's index.
};

}  // namespace warptune::gpu
