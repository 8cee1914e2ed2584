// Which launches also compute fewer rows than their problem has.
#pragma once

#include "warptune/v1/launch.pb.h"

namespace warptune::kernels {

/// Sets the launch's `row_tensors`, if it is such a launch.
void list_row_tensors(const v1::Problem& problem, v1::Launch& launch);

}  // namespace warptune::kernels
