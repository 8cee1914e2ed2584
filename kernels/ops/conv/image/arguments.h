// What the host passes to the kernel for inputs of a few channels. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

constexpr u32 kImageThreads = 128;
constexpr u32 kImageWarpOutputs = 32;

struct ImageArguments {
  WindowView input;
  WindowView filter;
  i64 row_stride, column_stride;  ///< Of the input.
  u32 width, height, depth;       ///< Of the output's images.
  Nest tiles;
  u32 tile_count;
  Divisor slabs;  ///< Blocks that differ in their outputs.
  u32 workers;    ///< Blocks that have the same.
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
