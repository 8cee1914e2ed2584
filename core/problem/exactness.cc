#include "core/problem/exactness.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "core/base/fail.h"
#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/interval.h"
#include "core/expr/masks.h"
#include "core/problem/expression_types.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"

namespace warptune {
namespace {

/// The largest product of two i8 values is -128 * -128.
constexpr int64_t kMostI8Terms = std::numeric_limits<int32_t>::max() / (128 * 128);

bool reads_wide_integer(const v1::Expr& node, const v1::Problem& problem) {
  return expr::any_leaf(node, [&](const v1::Expr& leaf) {
    return (leaf.has_element() || expr::is_sum(leaf)) && expr::is_wide_integer(expr::leaf_dtype(leaf, problem));
  });
}

/// Rounding changes the last digits. Those show in a wide integer output, and in a quotient or remainder of one.
void check_powers(const v1::Expr& node, const v1::Problem& problem, bool must_be_exact) {
  if (!node.has_call()) return;
  const expr::Op op = expr::function_of(node.call()).op;
  const auto& arguments = node.call().arguments();
  const auto is_integer = [&](const v1::Expr& each) { return expr::is_integer(each, problem); };
  if (must_be_exact && op == expr::Op::kPower && !is_integer(node) && std::ranges::all_of(arguments, is_integer)) {
    fail(Code::kInvalidArgument,
         "{} would be computed in floats, which round integers; write the exponent as a literal of 0 or more, "
         "or multiply the base by 1.0 to accept rounding",
         expr::format(node));
  }
  const bool divides_integers = (op == expr::Op::kFloorDivide || op == expr::Op::kModulo) &&
                                expr::is_integer(node, problem, /*any_power=*/true) &&
                                reads_wide_integer(node, problem);
  for (const v1::Expr& argument : arguments) check_powers(argument, problem, must_be_exact || divides_integers);
}

/// Throws if integer arithmetic on literals and coordinates can overflow. Gives the node's range if it is of that kind.
std::optional<expr::Interval> checked_range(const v1::Expr& node, const v1::Problem& problem,
                                            const std::vector<int64_t>& extents) {
  if (node.has_integer()) return expr::Interval{node.integer(), node.integer()};
  if (!node.has_call()) {
    const std::vector<std::string> coordinates = coordinates_of(problem);
    const auto found = std::ranges::find(coordinates, node.name());
    if (found == coordinates.end()) return std::nullopt;
    return expr::Interval{0, extents[found - coordinates.begin()] - 1};
  }
  std::vector<expr::Interval> ranges;
  for (const v1::Expr& argument : node.call().arguments()) {
    if (const auto range = checked_range(argument, problem, extents)) ranges.push_back(*range);
  }
  if (std::ssize(ranges) < node.call().arguments_size() || !expr::is_integer(node, problem)) return std::nullopt;
  const expr::Interval range = expr::bound(expr::function_of(node.call()).op, ranges);
  if (range == expr::Interval()) {
    fail(Code::kInvalidArgument, "{} can overflow a 64-bit integer; write one of its numbers as a float, such as 2.0",
         expr::format(node));
  }
  return range;
}

}  // namespace

void check_exact(const v1::Problem& problem) {
  if (is_empty(problem)) return;
  const int64_t terms = operation_of(problem).longest_sum(problem);
  if (terms > kMostI8Terms && operand_of(problem, OperandRole::kLeft).dtype() == v1::DATA_TYPE_I8) {
    fail(Code::kInvalidArgument,
         "a sum of {} i8 products can overflow its 32-bit accumulator; cut it into parts of at most {} terms, and add "
         "those in i64",
         terms, kMostI8Terms);
  }
  if (problem.has_epilogue()) {
    check_powers(problem.epilogue(), problem, expr::is_wide_integer(output_of(problem).dtype()));
    checked_range(problem.epilogue(), problem, extents_of(problem));
  }
  if (problem.has_activation()) {
    check_powers(problem.activation(), problem, false);
    checked_range(problem.activation(), problem, intermediate_extents_of(problem));
  }
}

}  // namespace warptune
