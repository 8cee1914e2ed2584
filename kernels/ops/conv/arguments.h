// A tensor seen as the matrix of its sliding windows. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// The most per-channel operands of an epilogue, such as a bias, that a thread keeps in registers.
constexpr int kHeldChannelOperands = 2;

struct WindowBound {
  u32 lower;  ///< The input coordinate of the first window's first tap. A negative one wraps around.
  u32 stride, dilation, size;
};

/// The matrix's row index runs over `outer`: pixels, then images. Its column index runs over `inner`: channels, then
/// taps.
struct WindowView {
  const void* data;  ///< The address of row 0 and column 0, which may lie in the padding.
  i64 batch_stride;
  Nest outer, inner;
  i64 outer_steps[kDigits], inner_steps[kDigits];
  WindowBound bounds[3];
  RowTable table;  ///< Set for a gathered tensor. All steps except the channels' then apply to its index tensor.

  /// Whether an element of the matrix lies inside the tensor, and not in its padding.
  [[nodiscard]] constexpr bool holds(const Digits& pixel, const Digits& column) const {
    return holds(0, pixel, column) & holds(1, pixel, column) & holds(2, pixel, column);
  }

  [[nodiscard]] constexpr u32 holds(int axis, const Digits& pixel, const Digits& column) const {
    const WindowBound& bound = bounds[axis];
    return bound.lower + pixel.of[axis] * bound.stride + column.of[axis + 1] * bound.dilation < bound.size;
  }
};

}  // namespace warptune::gpu
