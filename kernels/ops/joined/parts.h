// The parts of a joined GEMM, each as a product of its own.
#pragma once

#include <vector>

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// In the order of their columns.
std::vector<Product> parts_of(const v1::Problem& joined);

}  // namespace warptune::kernels
