#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Any strides, straight from and to registers.
OwnFamily elementwise_family();

/// With the transposed operands through shared memory.
OwnFamily elementwise_tiled_family();

}  // namespace warptune::kernels
