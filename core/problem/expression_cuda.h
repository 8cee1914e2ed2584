// An epilogue as device code. The text is made from the tree: nothing that a user typed reaches it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

/// One C++ expression, of type int, long long or Real, for the epilogue of a normalized problem. It depends on the
/// problem's types but not on its sizes. It needs kernels/ptx/math.cuh, and these in scope:
///
///   Real                         double if computes_in_f64(problem), else float
///   at.acc(), at.acc2()          the product, and a gated problem's second
///   at.z(), at.i(), at.j()       the coordinates, each a non-negative int
///   at.scalar(s)                 problem.scalars(s), as a Real
///   at.args.scalars[s]           the same, as a double
///   at.template operand<t>()     elements_of(expr)[t]
///
/// The product and the operands are float, double, int (for i8 and i32) or long long (for i64).
std::string to_cuda(const v1::Expr& expr, const v1::Problem& problem);

/// One C++ expression for the inputs that a box of the output may use, as bits: t for operand t, and kSumsBit for the
/// products. `at` is the box's first element and `last` its last, and each of `coordinates` lies between theirs.
std::string inputs_used_to_cuda(const v1::Problem& problem, std::span<const std::string> coordinates);

inline constexpr int kSumsBit = 31;

/// The distinct pairs of tensor and coordinates, in order of first use.
std::vector<v1::Expr::Element> elements_of(const v1::Expr& expr);

}  // namespace warptune::expr
