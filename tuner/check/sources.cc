#include "tuner/check/sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/expr/functions.h"
#include "core/problem/dtype.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/expression_types.h"
#include "core/problem/problem.h"
#include "kernels/family/device_code.h"

namespace warptune {
std::span<const EmbeddedFile> reference_headers();
}

namespace warptune::tuner {
namespace {

using expr::Op;

std::string interval_function(const expr::Function& function) {
  static const std::map<Op, std::string_view> kOperators = {
      {Op::kLess, "less"},         {Op::kLessEqual, "less_equal"},
      {Op::kGreater, "greater"},   {Op::kGreaterEqual, "greater_equal"},
      {Op::kEqual, "equal"},       {Op::kNotEqual, "not_equal"},
      {Op::kAdd, "add"},           {Op::kSubtract, "subtract"},
      {Op::kMultiply, "multiply"}, {Op::kDivide, "divide"},
      {Op::kModulo, "modulo"},     {Op::kFloorDivide, "floor_divide"},
      {Op::kNegate, "negate"},     {Op::kPower, "power"}};
  const auto found = kOperators.find(function.op);
  return fmt::format("op_{}", found == kOperators.end() ? function.name : found->second);
}

/// Writes an epilogue in the terms of intervals.cuh.
class IntervalWriter {
 public:
  explicit IntervalWriter(const v1::Problem& problem)
      : problem_(problem), operands_(expr::elements_of(problem.epilogue())) {}

  [[nodiscard]] std::string write(const v1::Expr& node) const {
    if (!node.has_call()) return leaf(node);
    const expr::Function& function = expr::function_of(node.call());
    const auto& arguments = node.call().arguments();
    if (function.op == Op::kInt && expr::is_scalar(arguments[0], problem_))
      return fmt::format("integer(truncated(at.args.scalars[{}]))", scalar_index(arguments[0]));
    const auto is_integral = [&](const v1::Expr& each) { return expr::is_integer(each, problem_); };
    const bool takes_integers = function.precedence == expr::Precedence::kComparison
                                    ? std::ranges::all_of(arguments, is_integral)
                                    : is_integral(node);

    std::vector<std::string> texts;
    for (const v1::Expr& argument : arguments) {
      const bool is_condition =
          function.precedence <= expr::Precedence::kNot || (function.op == Op::kWhere && texts.empty());
      texts.push_back(fmt::format("{}({})", is_condition ? "truth" : takes_integers ? "" : "real", write(argument)));
    }
    return fmt::format("{}({})", interval_function(function), fmt::join(texts, ", "));
  }

 private:
  [[nodiscard]] ptrdiff_t scalar_index(const v1::Expr& node) const {
    return std::ranges::find(problem_.scalars(), node.name()) - problem_.scalars().begin();
  }

  [[nodiscard]] std::string leaf(const v1::Expr& node) const {
    if (node.has_integer()) return fmt::format("integer({}LL)", node.integer());
    if (node.has_real()) return std::isinf(node.real()) ? "real(infinity())" : fmt::format("real({:a})", node.real());
    const char* kind = expr::is_integer(node, problem_) ? "integer" : "real";
    if (node.has_element()) {
      const auto found = std::ranges::find(operands_, node.element().SerializeAsString(),
                                           [](const v1::Expr::Element& each) { return each.SerializeAsString(); });
      return fmt::format("at.{}_operand({})", kind, found - operands_.begin());
    }
    if (node.name() == "acc" || node.name() == "acc2") return fmt::format("at.{}_{}()", kind, node.name());
    if (expr::is_scalar(node, problem_)) return fmt::format("at.scalar({})", scalar_index(node));
    const std::vector<std::string> coordinates = coordinates_of(problem_);
    return fmt::format("at.coordinate({})", std::ranges::find(coordinates, node.name()) - coordinates.begin());
  }

  const v1::Problem& problem_;
  std::vector<v1::Expr::Element> operands_;
};

std::string reference_header(std::string_view name) {
  return kernels::pasted_header(fmt::format("tuner/check/device/{}", name), reference_headers());
}

}  // namespace

jit::Source common_source(int architecture) {
  return kernels::source_for(architecture, reference_header("common.cuh"));
}

jit::Source bounds_source(const v1::Problem& problem, int architecture) {
  v1::Expr formula = problem.epilogue();
  if (!problem.has_epilogue()) formula.set_name("acc");
  const bool short_output = problem.has_epilogue() && dtype_bytes(output_of(problem).dtype()) <= 2;
  return kernels::source_for(
      architecture, fmt::format(R"(constexpr bool kComputesInF64 = {}, kHasShortOutput = {};
{}
#line 1 "generated"
namespace warptune::reference {{
extern "C" __global__ void bounds(const __grid_constant__ BoundsArguments args) {{
  write_bounds(args, [](const OutputElement& at) {{ return {}; }});
}}
}}
)",
                                expr::computes_in_f64(problem), short_output, reference_header("intervals.cuh"),
                                IntervalWriter(problem).write(formula)));
}

}  // namespace warptune::tuner
