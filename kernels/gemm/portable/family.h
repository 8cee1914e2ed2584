// The portable GEMM family: cp.async with mma.sync or FMA, for every type and any strides, on sm_80 and later.
#pragma once

#include "kernels/catalog/family.h"

namespace warptune::kernels {

Family portable_gemm_family();

Space portable_space();
double predict_portable_us(const Point& point);

}  // namespace warptune::kernels
