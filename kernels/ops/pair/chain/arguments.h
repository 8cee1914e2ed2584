// What the host passes to the kernel of two chained products. Shared by host and device code.
#pragma once

#include "kernels/ops/conv/hopper/arguments.h"

namespace warptune::gpu {

struct ChainArguments {
  HopperConvArguments first;  ///< Its epilogue is that of the second product. A GEMM leaves the windows unused.
  EpilogueArguments activation;
  u32 chunk_bytes;  ///< The bytes of the second weights in one stage.
};

}  // namespace warptune::gpu
