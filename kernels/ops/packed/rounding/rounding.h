// The step that rounds a product's activations to e4m3, into the workspace.
#pragma once

#include "kernels/mainloop/repack/repack.h"

namespace warptune::kernels {

constexpr std::string_view kRoundingHeader = "kernels/ops/packed/rounding/kernel.cuh";

struct RoundedActivations {
  Matrix codes;   ///< Each row has whole groups of 128.
  Matrix scales;  ///< A row for each group, with a column for each token.
};

/// Adds the step, unless `scratch` only counts.
RoundedActivations round_activations(const Matrix& activations, int architecture, Scratch& scratch);

}  // namespace warptune::kernels
