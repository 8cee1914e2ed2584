// What the host passes to the portable kernel. Shared by host and device code.
#pragma once

#include "kernels/mainloop/arguments.h"

namespace warptune::gpu {

template <class OperandView>
struct PortableArguments {
  OperandView left, right;  ///< The columns of both are K.
  u32 depth;                ///< The size of K.
  SchedulerArguments scheduler;
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
