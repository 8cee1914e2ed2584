#pragma once

#include <vector>

#include "kernels/jit/compiler.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::kernels {

/// A Launch, and what must be compiled for it.
struct Plan {
  v1::Launch launch;
  std::vector<jit::Source> sources;  ///< One for each kernel step, whose `cubin` is its key.
};

}  // namespace warptune::kernels
