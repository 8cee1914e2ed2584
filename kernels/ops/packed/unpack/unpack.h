// The step that unpacks weights into the workspace.
#pragma once

#include <string_view>

#include "kernels/family/kernel_step.h"
#include "kernels/ops/packed/strips.h"

namespace warptune::kernels {

constexpr std::string_view kUnpackHeader = "kernels/ops/packed/unpack/kernel.cuh";

/// Writes some whole panels of some strips as a row-major matrix of `dtype`.
void add_unpack_step(const Strips& weights, Range strips, Range panels, v1::DataType dtype, const v1::Address& unpacked,
                     int architecture, Plan& plan);

}  // namespace warptune::kernels
