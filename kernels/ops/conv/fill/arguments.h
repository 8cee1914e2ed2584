// What the host passes to the kernel for the pixels that no tap reaches. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

constexpr u32 kFillThreads = 256, kFillVectorsPerThread = 4;

/// Which pixels along one axis of a data gradient another kernel writes.
struct TapReach {
  Divisor stride;
  u32 pad, taps, dilation;  ///< The dilation is taken modulo the stride.
  u32 end;                  ///< No pixel from here on is written.

  [[nodiscard]] constexpr bool has(u32 pixel) const {
    const u32 phase = stride.remainder(pixel + pad);
    for (u32 tap = 0, reached = 0; tap < taps && pixel < end; ++tap, reached = stride.remainder(reached + dilation)) {
      if (reached == phase) return true;
    }
    return false;
  }
};

struct FillArguments {
  TapReach axes[3];
  Divisor slabs;  ///< The blocks that it takes to cover a pixel's channels.
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
