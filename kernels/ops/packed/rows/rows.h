// The step that copies packed e4m3 weights into the workspace, for a library that cannot read panels.
#pragma once

#include "kernels/ops/packed/rounding/rounding.h"

namespace warptune::kernels {

/// Adds the step, unless `scratch` only counts. The problem is a packed GEMM that rounds its activations.
ScaledRows copy_weight_rows(const v1::Problem& problem, int architecture, Scratch& scratch);

}  // namespace warptune::kernels
