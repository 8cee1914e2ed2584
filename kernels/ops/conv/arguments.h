// A tensor seen as the matrix of its sliding windows. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// How many of an epilogue's operands a thread that keeps its channels may hold in registers.
constexpr int kHeldChannelOperands = 2;

struct WindowBound {
  u32 lower;  ///< It wraps if negative.
  u32 stride, dilation, size;
};

/// One index runs over `outer`: pixels, then images. The other runs over `inner`: channels, then taps.
struct WindowView {
  const void* data;  ///< Where both are zero, which may lie in the padding.
  i64 batch_stride;
  Nest outer, inner;
  i64 outer_steps[kDigits], inner_steps[kDigits];
  WindowBound bounds[3];
  RowTable table;  ///< Of a gathered tensor. All steps but the channels' then lead through its index.

  /// False in the padding.
  [[nodiscard]] constexpr bool holds(const Digits& pixel, const Digits& term) const {
    return holds(0, pixel, term) & holds(1, pixel, term) & holds(2, pixel, term);
  }

  [[nodiscard]] constexpr u32 holds(int axis, const Digits& pixel, const Digits& term) const {
    const WindowBound& bound = bounds[axis];
    return bound.lower + pixel.of[axis] * bound.stride + term.of[axis + 1] * bound.dilation < bound.size;
  }
};

}  // namespace warptune::gpu
