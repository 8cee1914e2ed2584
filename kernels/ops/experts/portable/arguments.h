// What the host passes to the portable kernel for grouped products. Shared by host and device code.
#pragma once

#include "kernels/ops/experts/arguments.h"

namespace warptune::gpu {

struct PortableExpertsArguments {
  ExpertArguments grouped;
  /// Each product's. A batch is an expert and a row an output. If they are packed, those are strips, counted in bytes.
  View weights[2];
  Divisor row_tiles;  ///< Each expert's, if the groups divide the sum.
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
