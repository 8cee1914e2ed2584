// A step that makes any operand fit for TMA, by copying it into aligned rows in the workspace.
#pragma once

#include "kernels/gemm/product.h"

namespace warptune::kernels {

const std::string& repack_header();

int64_t repacked_bytes(const Matrix& matrix);

/// Adds the step to the plan, and returns the copy.
Matrix repack(const Matrix& matrix, int architecture, Plan& plan);

}  // namespace warptune::kernels
