// What the host passes to the Hopper convolution for any strides. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

struct ThreadOperandArguments {
  u32 depth;  ///< The extent of K, in the view's elements. Those may be pairs or vectors of the tensor's.
  WindowView view;
};

struct AnyStrideArguments : HopperArguments {
  ThreadOperandArguments left_view, right_view;
};

}  // namespace warptune::gpu
