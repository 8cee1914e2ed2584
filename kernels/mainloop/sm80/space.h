// The search space and the cost model of the portable main loop.
#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Adds to a space that may have facts and requirements of its own. `loader_registers` is an expression: what
/// its loaders take beyond those of matrices.
Space portable_space(Space space = {}, std::string_view loader_registers = "0");
double predict_portable_us(const Point& point);

}  // namespace warptune::kernels
