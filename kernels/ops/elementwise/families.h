#pragma once

#include "kernels/family/family.h"

namespace warptune::kernels {

/// Any strides, straight from and to registers.
Family elementwise_family();

/// With the transposed operands through shared memory.
Family elementwise_tiled_family();

}  // namespace warptune::kernels
