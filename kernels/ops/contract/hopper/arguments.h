// What the host passes to the Hopper contraction. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::gpu {

constexpr int kOuterAxes = 3;

/// A dimension of a tensor map beyond its box's two. Its coordinate is a digit of the batch, or of the run of K.
struct OuterAxis {
  Divisor below;
  Divisor extent;
};

struct HopperContractArguments : HopperArguments {
  Divisor run_steps;               ///< K is runs of its finest modes, each padded to whole steps.
  OuterAxis outer[2][kOuterAxes];  ///< The left operand's axes, then the right's.
};

}  // namespace warptune::gpu
