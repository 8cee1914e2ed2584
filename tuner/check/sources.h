// The text of the bench's own kernels. It needs no GPU.
#pragma once

#include "kernels/jit/compiler.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

/// The kernels of device/common.cuh, which serve every problem.
jit::Source common_source(int architecture);

/// The kernel `bounds`, which turns the reference's `acc` into the interval that each element of the output must lie
/// in. It takes the epilogue's operands in the order of expr::elements_of().
jit::Source bounds_source(const v1::Problem& problem, int architecture);

}  // namespace warptune::tuner
