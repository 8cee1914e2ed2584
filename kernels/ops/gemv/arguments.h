// What the host passes to the matrix-vector kernel. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

constexpr u32 kGemvThreads = 256;

struct GemvArguments {
  View left, right;
  u32 depth;
  u32 tiles;
  Divisor column_tiles, row_tiles;
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
