// Operands that TMA cannot read are copied into the workspace. If they do not fit, the product is computed in panels.
#pragma once

#include <vector>

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// The panels, largest first. The whole problem is one panel if it fits, or if no panels of a useful size do.
std::vector<Panel> panels_of(const v1::Problem& problem);

}  // namespace warptune::kernels
