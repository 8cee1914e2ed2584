// What the host passes to the gathering kernel. Shared by host and device code.
#pragma once

#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

constexpr u32 kGatherThreads = 256;
constexpr u32 kGatherPixels = 4;  ///< That a thread copies a piece of.

struct GatherArguments {
  WindowView from;  ///< Pixels by channels.
  void* to;
  i64 pitch;  ///< Of the copy's pixels, in elements.
  u32 pixels;
  u32 pixel_step;  ///< Between a thread's pixels.
  Divisor pieces;  ///< Of a pixel.
};

}  // namespace warptune::gpu
