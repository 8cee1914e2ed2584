// What the host passes to the Hopper kernel for block-scaled 8-bit floats. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::gpu {

/// The `share_rows` of weights count strips.
struct ScaledArguments : TrimmedArguments {
  TensorMap token_scales_map;
  TensorMap weight_scales_maps[2];
  /// Their places in a stage. The tokens' lie by panel, and the weights' by strip and then by panel.
  u32 token_scales_offset;
  u32 weight_scales_offsets[2];
};

}  // namespace warptune::gpu
