// What the host passes to the elementwise kernels. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// A tensor with a step, in elements, for each mode. The output is finest along the first.
struct SteppedView {
  void* data;
  const i64* steps;
};

/// The first read of each 64 bytes of arguments takes a hundred clocks, so all that a flat problem needs comes first.
struct ElementwiseArguments {
  u32 items;           ///< An item is a run of neighbours along the first mode, or a tile of the first two.
  u32 length, height;  ///< The extents of the first two modes.
  u32 early_blocks;    ///< This many blocks prefetch their first items while the previous kernel runs.
  void* data[1 + kMaxEpilogueOperands];  ///< The output, and then the operands.
  Divisor extents[kMaxModes];            ///< The extents of an item's digits.
  u32 origins[kMaxModes];
  double scalars[kMaxScalars];
  i64 steps[1 + kMaxEpilogueOperands][kMaxModes];

  [[nodiscard]] constexpr SteppedView view(int tensor) const { return {data[tensor], steps[tensor]}; }
  [[nodiscard]] constexpr SteppedView output() const { return view(0); }
};

}  // namespace warptune::gpu
