#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Takes any strides, and works straight from and to registers.
OwnFamily elementwise_family();

/// Passes the transposed operands through shared memory.
OwnFamily elementwise_tiled_family();

}  // namespace warptune::kernels
