// What the host passes to the Hopper kernel for packed weights. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::gpu {

/// The weights are the left operand, and its `share_rows` count strips.
struct PackedArguments : TrimmedArguments {
  TensorMap scales_map;  ///< The scales of rounded activations.
  u32 scales_offset;     ///< Their place in a stage.
};

}  // namespace warptune::gpu
