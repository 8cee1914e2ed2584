// Operands that TMA cannot read are copied into the workspace. Where they are too large for it, that goes in panels.
#pragma once

#include <vector>

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// The largest first. It is the whole problem if that fits, or if no panels of a useful size do.
std::vector<Panel> panels_of(const v1::Problem& problem);

}  // namespace warptune::kernels
