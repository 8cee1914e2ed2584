// The families of one matrix product.
#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// TMA and wgmma, for 8-bit, 16-bit and tf32 operands.
OwnFamily hopper_gemm_family();

/// The same kernel, with an operand of f32 transposed in registers instead of by a copy.
OwnFamily hopper_gemm_tf32_family();

/// cp.async with mma.sync or FMA, for every type and any strides, on sm_80 and later.
OwnFamily portable_gemm_family();

}  // namespace warptune::kernels
