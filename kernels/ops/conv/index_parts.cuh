// The place of an element of a WindowView as the sum of two parts, one for each index. A loader can then split each
// index into its digits once, instead of once for every element.
#pragma once

#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// An element is a zero of the padding if its two parts have a bit in common: a tap has a bit for each axis, and a
/// pixel has the bits of the taps that fall outside the tensor.
struct IndexPart {
  i32 offset;
  u32 bits;

  /// No tap has this bit. A loader may use it to mark an index past the end.
  static constexpr u32 kPastEnd = 1U << 31;
};

/// kFirstTapDigit is the digit of the inner index that is the tap along the width. The others are the taps along each
/// axis that has padding, and 0 for an axis that has none.
template <int kFirstTapDigit, int kCheckedQ, int kCheckedP, int kCheckedZ>
struct IndexParts {
  static constexpr bool kIsPadded = kCheckedQ + kCheckedP + kCheckedZ > 0;

  template <bool kOuter>
  static IndexPart of(const WindowView& view, u32 index) {
    const Digits digits = (kOuter ? view.outer : view.inner).split(index);
    u32 offset = 0, bits = 0;
#pragma unroll
    for (int digit = 0; digit < kDigits; ++digit)
      offset += digits.of[digit] * static_cast<u32>((kOuter ? view.outer_steps : view.inner_steps)[digit]);
    constexpr int kChecked[3] = {kCheckedQ, kCheckedP, kCheckedZ};
#pragma unroll
    for (int axis = 0, first_bit = 0; axis < 3; first_bit += kChecked[axis++]) {
      const WindowBound& bound = view.bounds[axis];
      if (!kOuter && kChecked[axis] > 0) bits |= 1U << (first_bit + digits.of[kFirstTapDigit + axis]);
#pragma unroll
      for (int tap = 0; kOuter && tap < kChecked[axis]; ++tap)
        bits |= u32{bound.lower + digits.of[axis] * bound.stride + tap * bound.dilation >= bound.size}
                << (first_bit + tap);
    }
    return {static_cast<i32>(offset), bits};
  }

  /// The part that one lane of this lane's team holds. The whole warp calls it.
  static IndexPart held_by(u32 lane, IndexPart own, int team = 32) {
    return {__shfl_sync(~0U, own.offset, lane, team), kIsPadded ? __shfl_sync(~0U, own.bits, lane, team) : 0};
  }
};

}  // namespace warptune::gpu
