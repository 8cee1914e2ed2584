// What the host passes to the direct convolution's kernels. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// A thread keeps one vector of channels, its lane's, and goes from tile to tile of pixels.
struct DirectArguments {
  WindowView input;
  WindowView other;                      ///< The filter, or y for the weight gradient.
  i64 row_stride;                        ///< Of the input.
  u32 width, height, depth, depth_taps;  ///< Of the output's images, and of the filter.
  Divisor outputs;                       ///< Of a group.
  Divisor chunks;                        ///< Of a group's inputs.

  u32 vectors;
  Divisor lanes;        ///< Vectors in a block.
  Divisor lane_blocks;  ///< Blocks that cover them all.
  u32 crew;             ///< Threads of a block that have the same vector,
  u32 workers;          ///< and of the grid.
  Nest tiles;
  u32 tile_count;

  Divisor lane_weights;  ///< Floats in shared memory for each lane, and how far apart they lie.
  u32 lane_pitch;
  float* partial_sums;  ///< Of the weight gradient: [worker][sum][vector].
  EpilogueArguments epilogue;
};

constexpr u32 kDirectThreads = 128;

}  // namespace warptune::gpu
