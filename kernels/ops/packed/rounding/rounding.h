// The step that rounds a product's activations to e4m3, into the workspace.
#pragma once

#include "kernels/mainloop/repack/repack.h"

namespace warptune::kernels {

constexpr std::string_view kRoundingHeader = "kernels/ops/packed/rounding/kernel.cuh";

/// A matrix of e4m3 in the workspace, with an f32 scale for each row's 128 inputs.
struct ScaledRows {
  ScaledRows(int64_t rows, int64_t groups, Scratch& scratch);

  Matrix codes;   ///< Each row has whole groups of 128.
  Matrix scales;  ///< A row for each group, with a column for each row of the codes.
};

/// Adds the step, unless `scratch` only counts.
ScaledRows round_activations(const Matrix& activations, int architecture, Scratch& scratch);

}  // namespace warptune::kernels
