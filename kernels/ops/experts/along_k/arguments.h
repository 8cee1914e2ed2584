// What the host passes to the Hopper kernel for groups that divide the sum. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/ops/experts/arguments.h"

namespace warptune::gpu {

struct RaggedSumArguments : HopperArguments {
  Groups groups;
};

}  // namespace warptune::gpu
