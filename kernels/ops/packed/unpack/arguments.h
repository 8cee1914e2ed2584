// What the host passes to the kernel that unpacks weights. Shared by host and device code.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

constexpr u32 kUnpackWarps = 8;

struct UnpackArguments {
  const u8* first_panel;
  u64 strip_bytes;
  Divisor panels;  ///< Those to unpack of each strip.
  u32 count;       ///< Those of all the strips.
  u16* weights;    ///< Whole panels, as a row-major matrix.
};

}  // namespace warptune::gpu
