// What the host passes to the kernel that rounds activations. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

constexpr u32 kRoundingThreads = 256, kThreadsInGroup = 8;

struct RoundingArguments {
  View activations;
  u32 depth;
  Divisor groups;  ///< Those of a row.
  u32 count;       ///< Those of all the rows.
  u8* codes;       ///< Rows of whole groups.
  float* scales;   ///< By group and row.
  u32 scales_pitch;
};

}  // namespace warptune::gpu
