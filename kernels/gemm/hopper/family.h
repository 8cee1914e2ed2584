// The Hopper GEMM family: TMA and wgmma, for 8-bit, 16-bit and tf32 operands.
#pragma once

#include "kernels/catalog/family.h"

namespace warptune::kernels {

Family hopper_gemm_family();

/// Adds to a space that may have facts and requirements of its own.
Space hopper_space(Space space = {});
double predict_hopper_us(const Point& point);

}  // namespace warptune::kernels
