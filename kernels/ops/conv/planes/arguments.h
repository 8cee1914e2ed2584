// What the host passes to the depthwise convolution of planes. Shared by host and device code.
#pragma once

#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

constexpr u32 kPlanesThreads = 128;

struct PlanesArguments {
  Nest tiles;  ///< Splits a tile's number into column, row, channel and image. The weight gradient's have no channel.
  u32 tile_count;
  u32 width, height;  ///< The size of an output plane.
  Divisor outputs;    ///< The output channels that each input channel has.
  Divisor workers;    ///< The blocks that share a channel's weight gradient.
  i64 row_stride;     ///< The distance between the input's rows, in elements.
  i64 output_steps[kDigits];
  float* partial_sums;  ///< The weight gradient's partial sums: [worker][channel][tap].
  WindowView input;
  WindowView other;  ///< The filter, or y for the weight gradient.
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
