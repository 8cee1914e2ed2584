// What the host passes to the direct convolution's kernels. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// A thread computes one vector of channels for many tiles of pixels. A block is `block_vectors` by `block_workers`
/// threads, where a worker is a set of threads that take the same tiles.
struct DirectArguments {
  WindowView input;
  WindowView other;          ///< The filter, or y for the weight gradient.
  i64 row_stride;            ///< The distance between the input's rows, in elements.
  u32 width, height, depth;  ///< The size of an output image.
  u32 depth_taps;            ///< The depth of the filter.
  Divisor outputs;           ///< The output channels of a group.
  Divisor chunks;            ///< The chunks into which a group's input channels are cut.

  u32 vectors;
  Divisor block_vectors;  ///< The vectors that one block takes.
  Divisor vector_blocks;  ///< The blocks that it takes to cover all vectors.
  u32 block_workers;      ///< The workers of one block.
  u32 workers;            ///< The workers of the whole grid.
  Nest tiles;
  u32 tile_count;

  Divisor vector_weights;  ///< The weights of one vector, which are kept in shared memory as f32.
  u32 vector_pitch;        ///< The distance between the weights of two vectors there, in elements.
  float* partial_sums;     ///< The weight gradient's partial sums: [worker][accumulator][vector].
  EpilogueArguments epilogue;
};

constexpr u32 kDirectThreads = 128;

}  // namespace warptune::gpu
