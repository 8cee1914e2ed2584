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
  i64 row_stride, column_stride;  ///< The input's strides, in elements.
  u32 width, height, depth;       ///< The size of an output image.
  Nest tiles;
  u32 tile_count;
  Divisor slabs;  ///< The number of slabs, which are the ranges of output channels that blocks take.
  u32 workers;    ///< The number of blocks that share the tiles of one slab.
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
