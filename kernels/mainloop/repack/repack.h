// The step that copies a matrix which TMA cannot read into aligned rows in scratch.
#pragma once

#include "kernels/epilogue/product.h"

namespace warptune::kernels {

/// Where copies of operands go. With no plan, it only counts their bytes.
struct Scratch {
  Plan* plan = nullptr;
  int64_t bytes = 0;

  /// `size` is a double because it may be far larger than any workspace.
  v1::Address reserve(double size);
};

constexpr std::string_view kRepackHeader = "kernels/mainloop/repack/kernel.cuh";

/// Adds the step, and returns the copy.
Matrix repack(const Matrix& matrix, Scratch& scratch);

}  // namespace warptune::kernels
