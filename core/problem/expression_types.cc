#include "core/problem/expression_types.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/expr/functions.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::expr {
namespace {

bool has_float(const v1::Expr& expr, const v1::Problem& problem) {
  return !is_integer(expr, problem) ||
         std::ranges::any_of(expr.call().arguments(), [&](const v1::Expr& each) { return has_float(each, problem); });
}

}  // namespace

v1::DataType leaf_dtype(const v1::Expr& leaf, const v1::Problem& problem) {
  if (leaf.has_integer()) return v1::DATA_TYPE_I64;
  if (leaf.has_real()) return v1::DATA_TYPE_F64;
  if (leaf.has_element()) {
    for (const v1::Tensor& tensor : problem.tensors()) {
      if (tensor.name() == leaf.element().tensor()) return tensor.dtype();
    }
    fail(Code::kInternal, "the epilogue reads '{}', which is not a tensor of the problem", leaf.element().tensor());
  }
  if (leaf.name() == "acc" || leaf.name() == "acc2") {
    const v1::DataType operand = operand_of(problem, OperandRole::kLeft).dtype();
    if (operand == v1::DATA_TYPE_I8) return v1::DATA_TYPE_I32;
    return operand == v1::DATA_TYPE_F64 ? operand : v1::DATA_TYPE_F32;
  }
  return is_scalar(leaf, problem) ? v1::DATA_TYPE_F64 : v1::DATA_TYPE_I32;
}

bool is_integer(const v1::Expr& expr, const v1::Problem& problem, bool any_power) {
  if (!expr.has_call()) return warptune::is_integer(leaf_dtype(expr, problem));
  const Function& function = function_of(expr.call());
  const auto& arguments = expr.call().arguments();
  if (function.precedence <= Precedence::kComparison || function.op == Op::kInt) return true;
  if (function.op == Op::kDivide || function.op == Op::kRealFunction) return false;
  if (function.op == Op::kPower && !any_power && !(arguments[1].has_integer() && arguments[1].integer() >= 0))
    return false;
  return std::all_of(arguments.begin() + (function.op == Op::kWhere ? 1 : 0), arguments.end(),
                     [&](const v1::Expr& argument) { return is_integer(argument, problem, any_power); });
}

bool is_scalar(const v1::Expr& expr, const v1::Problem& problem) {
  return std::ranges::find(problem.scalars(), expr.name()) != problem.scalars().end();
}

bool computes_in_f64(const v1::Problem& problem) {
  const auto& tensors = problem.tensors();
  if (std::ranges::find(tensors, v1::DATA_TYPE_F64, &v1::Tensor::dtype) != tensors.end()) return true;
  return is_wide_integer(output_of(problem).dtype()) && problem.has_epilogue() &&
         has_float(problem.epilogue(), problem);
}

}  // namespace warptune::expr
