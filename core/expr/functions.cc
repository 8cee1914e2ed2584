#include "core/expr/functions.h"

#include <array>

#include "core/base/fail.h"

namespace warptune::expr {
namespace {

constexpr auto kFunctions = std::to_array<Function>({
    {"or", 2, Op::kOr, Precedence::kOr},
    {"and", 2, Op::kAnd, Precedence::kAnd},
    {"not", 1, Op::kNot, Precedence::kNot},
    {"<", 2, Op::kLess, Precedence::kComparison},
    {"<=", 2, Op::kLessEqual, Precedence::kComparison},
    {">", 2, Op::kGreater, Precedence::kComparison},
    {">=", 2, Op::kGreaterEqual, Precedence::kComparison},
    {"==", 2, Op::kEqual, Precedence::kComparison},
    {"!=", 2, Op::kNotEqual, Precedence::kComparison},
    {"+", 2, Op::kAdd, Precedence::kSum, "add"},
    {"-", 2, Op::kSubtract, Precedence::kSum, "sub"},
    {"*", 2, Op::kMultiply, Precedence::kProduct, "mul"},
    {"/", 2, Op::kDivide, Precedence::kProduct, "div"},
    {"//", 2, Op::kFloorDivide, Precedence::kProduct, "floor_div"},
    {"%", 2, Op::kModulo, Precedence::kProduct, "mod"},
    {"-", 1, Op::kNegate, Precedence::kNegation, "neg"},
    {"**", 2, Op::kPower, Precedence::kPower, "pow"},
    {"where", 3, Op::kWhere},
    {"min", 2, Op::kMin},
    {"max", 2, Op::kMax},
    {"abs", 1, Op::kAbs},
    {"clamp", 3, Op::kClamp},
    {"floor", 1, Op::kFloor},
    {"int", 1, Op::kInt},
    {"relu", 1, Op::kRelu},
    {"ceil_div", 2, Op::kCeilDivide},
    {"round_up", 2, Op::kRoundUp},
    {"exp", 1, Op::kRealFunction},
    {"log", 1, Op::kRealFunction},
    {"sqrt", 1, Op::kRealFunction},
    {"rsqrt", 1, Op::kRealFunction},
    {"tanh", 1, Op::kRealFunction},
    {"sin", 1, Op::kRealFunction},
    {"cos", 1, Op::kRealFunction},
    {"erf", 1, Op::kRealFunction},
    {"sigmoid", 1, Op::kRealFunction},
    {"gelu", 1, Op::kRealFunction},
    {"gelu_tanh", 1, Op::kRealFunction},
    {"silu", 1, Op::kRealFunction},
});

}  // namespace

std::span<const Function> all_functions() { return kFunctions; }

const Function* find_function(std::string_view name, int arity) {
  for (const Function& function : kFunctions) {
    if (function.arity == arity && function.name == name) return &function;
  }
  return nullptr;
}

const Function& function_of(const v1::Expr::Call& call) {
  const Function* function = find_function(call.function(), call.arguments_size());
  if (function == nullptr) {
    fail(Code::kInvalidArgument, "no function '{}' takes {} arguments; docs/problems.md lists the functions",
         call.function(), call.arguments_size());
  }
  return *function;
}

}  // namespace warptune::expr
