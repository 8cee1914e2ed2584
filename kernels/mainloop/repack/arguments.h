// What the host passes to the repacking kernel. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

constexpr u32 kRepackTile = 64;
constexpr u32 kRepackThreads = 256;

struct RepackArguments {
  View from;
  View to;  ///< Rows are contiguous, and padded to a multiple of 16 bytes.
  u32 rows;
  u32 columns;
  Divisor row_tiles;
  Divisor column_tiles;
};

}  // namespace warptune::gpu
