#pragma once

#include "kernels/jit/compiler.h"

namespace warptune::jit {

/// Sets the registers, spills and defect of a cubin from its image and its log, in which ptxas was verbose.
void read_log(Cubin& cubin);

}  // namespace warptune::jit
