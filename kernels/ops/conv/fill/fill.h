// The step that writes the pixels of a data gradient which no tap reaches.
#pragma once

#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

/// What the steps after the fill write.
enum class Reach {
  kPhases,   ///< Every phase of the stride that has a tap.
  kWindows,  ///< Only the pixels inside the windows, which have no padding.
};

/// Adds the step if the problem has such pixels. It must come before the others, since it may write their pixels too.
void fill_unreached(const v1::Problem& problem, const v1::Device& device, Reach reach, Plan& plan);

}  // namespace warptune::kernels
