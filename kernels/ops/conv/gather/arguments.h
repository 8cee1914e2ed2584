// What the host passes to the gathering kernel. Shared by host and device code.
#pragma once

#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

constexpr u32 kGatherThreads = 256;
constexpr u32 kGatherPixels = 4;  ///< A thread copies one vector of channels from this many pixels.

struct GatherArguments {
  WindowView from;  ///< The input as a matrix of pixels by channels.
  void* to;
  i64 pitch;  ///< The distance between the copy's pixels, in elements.
  u32 pixels;
  u32 pixel_step;   ///< The distance between the pixels that one thread copies.
  Divisor vectors;  ///< The number of vectors in a pixel.
};

}  // namespace warptune::gpu
