// The kernels that compute two products in one launch.
#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// A GEMM whose epilogue reads a second product of the same input.
OwnFamily hopper_gated_family();

/// A GEMM or a convolution, its activation, and a product with second weights.
OwnFamily hopper_gemm_chain_family();
OwnFamily hopper_conv_chain_family();

}  // namespace warptune::kernels
