// What the host passes to the kernels that use a TilePipeline. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

struct TilePipelineArguments {
  TensorMap input_map;  ///< Its axes are channel, width, height, depth and image. A box is a tile with its halo.
  u64 l2_policy;
  WindowBound bounds[3];
  u32 row_skew;  ///< With dense rows, the number of elements that are loaded ahead of a tile's first pixel.
  WindowView filter;
  u32 width, height, depth;  ///< The size of an output image.
  Nest tiles;
  u32 tile_count;
  Divisor slabs;       ///< The number of slabs, which are the ranges of output channels that blocks take.
  u32 workers;         ///< The number of blocks that share the tiles of one slab.
  u32* tile_counters;  ///< The dynamic tile scheduler has one counter for each slab.
  EpilogueArguments epilogue;
};

/// The shared memory that the control words of all stages take.
constexpr u32 kTilePipelineControlBytes = 128;
/// The low bits of a ReleaseCount count warps, and the other bits hold a tile index.
constexpr u32 kReleasedWarpBits = 5;

}  // namespace warptune::gpu
