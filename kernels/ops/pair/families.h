// The kernels that compute two products in one launch.
#pragma once

#include "kernels/family/family.h"

namespace warptune::kernels {

/// A GEMM whose epilogue reads a second product of the same input.
Family hopper_gated_family();

/// A GEMM or a convolution, its activation, and a product with second weights.
Family hopper_gemm_chain_family();
Family hopper_conv_chain_family();

}  // namespace warptune::kernels
