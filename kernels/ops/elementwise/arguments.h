// What the host passes to the elementwise kernels. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// A tensor with a step, in elements, for each mode. The output is finest along the first.
struct SteppedView {
  void* data;
  i64 steps[kMaxModes];
};

struct ElementwiseArguments {
  /// An item is a run of neighbours along the first mode, or a tile of the first two. These are its digits' extents.
  Divisor extents[kMaxModes];
  u32 items;
  u32 length, height;  ///< The extents of the first two modes.
  u32 early_blocks;    ///< This many blocks prefetch their first items while the previous kernel runs.
  u32 origins[kMaxModes];
  SteppedView output;
  SteppedView operands[kMaxEpilogueOperands];
  double scalars[kMaxScalars];
};

}  // namespace warptune::gpu
