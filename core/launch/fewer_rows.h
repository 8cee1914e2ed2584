// A GEMM's launch for fewer rows than it was planned for, derived with no server.
#pragma once

#include "warptune/v1/launch.pb.h"

namespace warptune::launch {

/// It has the same kernels on the same grids, and touches only the first `rows` of the `row_tensors`. `launch` must be
/// well formed. Throws kInvalidArgument unless it has such tensors, and `rows` is from 1 to their extent.
v1::Launch with_rows(v1::Launch launch, int64_t rows);

}  // namespace warptune::launch
