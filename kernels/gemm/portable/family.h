// The portable GEMM family: cp.async with mma.sync or FMA, for every type and any strides, on sm_80 and later.
#pragma once

#include "kernels/catalog/family.h"

namespace warptune::kernels {

Family portable_gemm_family();

/// Adds to a space that may have facts and requirements of its own. `loader_registers` is an expression: what
/// its loaders take beyond those of matrices.
Space portable_space(Space space = {}, std::string_view loader_registers = "0");
double predict_portable_us(const Point& point);

}  // namespace warptune::kernels
