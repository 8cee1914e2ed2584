// What the host passes to the kernels for small groups. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// A block takes this many channels of a tile of pixels, and each of its warps 8 outputs.
constexpr u32 kGroupedChannels = 64;
constexpr u32 kGroupedThreads = 32 * kGroupedChannels / 8;
/// Of a pixel in shared memory. The padding keeps ldmatrix's rows on different banks.
constexpr u32 kGroupedPitch = 2 * kGroupedChannels + 16;

struct GroupedArguments {
  WindowView input;
  WindowView other;               ///< The filter, or y for the weight gradient.
  i64 row_stride, column_stride;  ///< Of the input.
  u32 width, height, depth;       ///< Of the output's images.
  u32 channels;
  Divisor slabs;  ///< Of channels.
  Nest tiles;
  u32 tile_count;
  u32 workers;          ///< Of the weight gradient: the blocks that share a slab's tiles,
  float* partial_sums;  ///< and their sums: [worker][output][tap][input].
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
