#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// The offset of the row that the index names at `place`. Negative if the table has no such row.
inline i64 row_offset(const RowTable& table, i64 place) {
  const i64 row =
      table.is_wide ? static_cast<const i64*>(table.index)[place] : static_cast<const i32*>(table.index)[place];
  return static_cast<u64>(row) < table.rows ? row * table.row_stride : -1;
}

}  // namespace warptune::gpu
