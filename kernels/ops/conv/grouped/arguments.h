// What the host passes to the kernels for small groups. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// A block takes a slab of this many channels for a tile of pixels. Each of its warps takes 8 output channels.
constexpr u32 kGroupedChannels = 64;
constexpr u32 kGroupedThreads = 32 * kGroupedChannels / 8;
/// The bytes of a pixel in shared memory. The padding keeps ldmatrix's rows on different banks.
constexpr u32 kGroupedPitch = 2 * kGroupedChannels + 16;

struct GroupedArguments {
  WindowView input;
  WindowView other;               ///< The filter, or y for the weight gradient.
  i64 row_stride, column_stride;  ///< The input's strides, in elements.
  u32 width, height, depth;       ///< The size of an output image.
  u32 channels;
  Divisor slabs;  ///< The number of slabs that cover the channels.
  Nest tiles;
  u32 tile_count;
  u32 workers;          ///< In the weight gradient, this many blocks share the tiles of one slab.
  float* partial_sums;  ///< Those blocks' results: [worker][output][tap][input].
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
