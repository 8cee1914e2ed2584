#include <cmath>
#include <vector>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/functions.h"
#include "core/expr/lexer.h"

namespace warptune::expr {
namespace {

std::string checked_name(const std::string& name) {
  if (!is_name(name)) {
    fail(Code::kInvalidArgument, "'{}' cannot be a name in an expression; use letters, digits and _, and no keyword",
         name);
  }
  return name;
}

std::string spell_element(const v1::Expr::Element& element) {
  std::vector<std::string> coordinates;
  for (const std::string& coordinate : element.coordinates()) coordinates.push_back(checked_name(coordinate));
  return fmt::format("{}[{}]", checked_name(element.tensor()), join(coordinates, ","));
}

Precedence precedence_of(const v1::Expr& expr) {
  if (expr.has_call()) return function_of(expr.call()).precedence;
  return expr.integer() < 0 || std::signbit(expr.real()) ? Precedence::kNegation : Precedence::kAtom;
}

std::string grouped_if(bool needed, const v1::Expr& expr) { return needed ? "(" + format(expr) + ")" : format(expr); }

std::string spell_call(const v1::Expr::Call& call) {
  const Function& function = function_of(call);
  const Precedence own = function.precedence;
  if (own == Precedence::kAtom) {
    std::vector<std::string> arguments;
    for (const v1::Expr& argument : call.arguments()) arguments.push_back(format(argument));
    return fmt::format("{}({})", function.name, join(arguments, ", "));
  }
  const Precedence left = precedence_of(call.arguments(0));
  if (function.arity == 1) return (function.op == Op::kNot ? "not " : "-") + grouped_if(left < own, call.arguments(0));

  // Powers group from the right, comparisons would chain, and the rest group from the left.
  const Precedence right = precedence_of(call.arguments(1));
  const bool is_power = own == Precedence::kPower;
  const bool group_left = is_power || own == Precedence::kComparison ? left <= own : left < own;
  const bool group_right = is_power ? right < Precedence::kNegation : right <= own;
  return fmt::format("{} {} {}", grouped_if(group_left, call.arguments(0)), function.name,
                     grouped_if(group_right, call.arguments(1)));
}

}  // namespace

std::string format_real(double value) {
  const std::string digits = fmt::format("{}", value);
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

std::string format(const v1::Expr& expr) {
  switch (expr.kind_case()) {
    case v1::Expr::kInteger:
      return std::to_string(expr.integer());
    case v1::Expr::kReal:
      if (std::isnan(expr.real())) fail(Code::kInvalidArgument, "a literal in the expression is NaN; write 0 / 0");
      return format_real(expr.real());
    case v1::Expr::kName:
      return checked_name(expr.name());
    case v1::Expr::kElement:
      return spell_element(expr.element());
    case v1::Expr::kCall:
      return spell_call(expr.call());
    case v1::Expr::KIND_NOT_SET:
      break;
  }
  fail(Code::kInvalidArgument, "a node of the expression is empty; set its integer, real, name, element or call");
}

}  // namespace warptune::expr
