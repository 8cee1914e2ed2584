// What the host passes to the kernels that take tiles from a ring. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

struct RingArguments {
  TensorMap input_map;  ///< Channels, width, height, depth and image. A box is a tile with its border.
  u64 l2_policy;
  WindowBound bounds[3];
  u32 row_skew;  ///< With dense rows, the elements that are loaded before a tile's first.
  WindowView filter;
  u32 width, height, depth;  ///< Of the output's images.
  Nest tiles;
  u32 tile_count;
  Divisor slabs;  ///< Blocks that differ in their output channels.
  u32 workers;    ///< Blocks that have the same.
  u32* draws;     ///< Of a dynamic ring: a counter for each slab.
  EpilogueArguments epilogue;
};

/// After the stages and the weights: a barrier, a counter and a tile's number for each stage.
constexpr u32 kRingControlBytes = 128;
/// A stage's counter keeps so many bits for the block's warps, and the others for a tile's number.
constexpr u32 kRingWarpBits = 5;

}  // namespace warptune::gpu
