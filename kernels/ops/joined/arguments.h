// What the host passes to the kernel of a joined GEMM. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::gpu {

/// The first part has the map of a plain GEMM's weights.
struct JoinedArguments : TrimmedArguments {
  TensorMap later_maps[2];
  u32 later_starts[2];  ///< The first column of the second and of the third part. It is all ones if there is none.
};

}  // namespace warptune::gpu
