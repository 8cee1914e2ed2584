// The text of the bench's own kernels. It needs no GPU.
#pragma once

#include "kernels/jit/compiler.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

/// The kernels of device/common.cuh, which serve every problem.
jit::Source common_source(int architecture);

/// `bounds`, which turns the reference sums into what each element of the problem's output may be.
jit::Source bounds_source(const v1::Problem& problem, int architecture);

/// The tensor elements that an epilogue reads, in the order in which `bounds` takes them.
std::vector<v1::Expr::Element> bounds_operands(const v1::Problem& problem);

}  // namespace warptune::tuner
