// An operand whose batches, rows and K each run over several modes. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// The finest mode comes first.
struct ModeIndex {
  Divisor extents[kMaxModes];
  i64 steps[kMaxModes];

  template <int kModes>
  [[nodiscard]] constexpr i64 offset_of(u32 index) const {
    i64 offset = 0;
    for (int mode = 0; mode < kModes; ++mode) {
      const u32 above = mode + 1 < kModes ? extents[mode].divide(index) : 0;
      offset += (index - above * extents[mode].value) * steps[mode];
      index = above;
    }
    return offset;
  }
};

/// The strides of the base View are those of the finest mode of each index.
struct ModeView : View {
  ModeIndex batches, rows, depth;
};

}  // namespace warptune::gpu
