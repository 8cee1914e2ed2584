// What the host passes to the kernel that copies e4m3 weights into rows. Shared by host and device code.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

constexpr u32 kWeightRowsWarps = 8;

struct WeightRowsArguments {
  const u8* first_panel;
  Divisor panels;  ///< Those of a strip.
  u32 count;       ///< Those of all the strips.
  u32 outputs;
  u8* codes;      ///< A row of whole panels for each output.
  float* scales;  ///< By panel and output.
  u32 scales_pitch;
};

}  // namespace warptune::gpu
