// What the host passes to the portable kernel for packed weights. Shared by host and device code.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

/// The product is swapped: its rows are the weights' outputs, and its columns the tokens.
struct PortablePackedArguments {
  const u8* weights;
  View activations;
  const float* scales;  ///< Those of rounded activations, by panel and token.
  u32 scales_pitch;
  u32 strips, panels;
  u32 depth;
  Divisor column_tiles;
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
