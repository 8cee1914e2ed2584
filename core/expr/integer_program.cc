#include "core/expr/integer_program.h"

#include <algorithm>
#include <array>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/functions.h"

namespace warptune::expr {
namespace {

// Overflow wraps, which only unsigned arithmetic promises.
int64_t wrapping_add(uint64_t x, uint64_t y) { return static_cast<int64_t>(x + y); }
int64_t wrapping_subtract(uint64_t x, uint64_t y) { return static_cast<int64_t>(x - y); }
int64_t wrapping_multiply(uint64_t x, uint64_t y) { return static_cast<int64_t>(x * y); }

int64_t wrapping_power(int64_t base, int64_t exponent) {
  int64_t power = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_multiply(base, base)) {
    if (exponent % 2 == 1) power = wrapping_multiply(power, base);
  }
  return power;
}

int64_t floor_modulo(int64_t x, int64_t y) {
  if (y == 0 || y == -1) return 0;
  const int64_t rest = x % y;
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

int64_t floor_divide(int64_t x, int64_t y) {
  if (y == 0 || y == -1) return wrapping_multiply(x, y);
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

int64_t ceil_divide(int64_t x, int64_t y) { return floor_divide(x, y) + (floor_modulo(x, y) != 0 ? 1 : 0); }

int64_t apply_op(Op op, int64_t x, int64_t y, int64_t z) {
  // clang-format off
  switch (op) {
    case Op::kOr: return x != 0 || y != 0;
    case Op::kAnd: return x != 0 && y != 0;
    case Op::kNot: return x == 0;
    case Op::kLess: return x < y;
    case Op::kLessEqual: return x <= y;
    case Op::kGreater: return x > y;
    case Op::kGreaterEqual: return x >= y;
    case Op::kEqual: return x == y;
    case Op::kNotEqual: return x != y;
    case Op::kAdd: return wrapping_add(x, y);
    case Op::kSubtract: return wrapping_subtract(x, y);
    case Op::kMultiply: return wrapping_multiply(x, y);
    case Op::kFloorDivide: return floor_divide(x, y);
    case Op::kModulo: return floor_modulo(x, y);
    case Op::kNegate: return wrapping_subtract(0, x);
    case Op::kPower: return wrapping_power(x, y);
    case Op::kWhere: return x != 0 ? y : z;
    case Op::kMin: return std::min(x, y);
    case Op::kMax: return std::max(x, y);
    case Op::kAbs: return x < 0 ? wrapping_subtract(0, x) : x;
    case Op::kClamp: return std::min(std::max(x, y), z);
    case Op::kFloor: case Op::kInt: return x;
    case Op::kRelu: return std::max<int64_t>(x, 0);
    case Op::kCeilDivide: return ceil_divide(x, y);
    case Op::kRoundUp: return wrapping_multiply(ceil_divide(x, y), y);
    case Op::kDivide: case Op::kRealFunction: break;
  }
  // clang-format on
  fail(Code::kInternal, "an integer program holds an operation on floats");
}

}  // namespace

IntegerProgram::IntegerProgram(std::string_view text, std::span<const std::string> variables) {
  const auto require_variable = [&](const v1::Expr& leaf) {
    if (leaf.has_element()) fail(Code::kInvalidArgument, "there are no tensors here; remove the brackets");
    if (std::ranges::find(variables, leaf.name()) == variables.end()) {
      fail(Code::kInvalidArgument, "unknown name '{}'; {}", leaf.name(),
           suggest(leaf.name(), {variables.begin(), variables.end()}));
    }
  };
  result_ = compile(parse(text, {.integers_only = true, .resolve = require_variable}), variables);
}

IntegerProgram::Operand IntegerProgram::compile(const v1::Expr& expr, std::span<const std::string> variables) {
  if (expr.has_integer()) return {Operand::Kind::kLiteral, expr.integer()};
  if (expr.has_name()) return {Operand::Kind::kVariable, std::ranges::find(variables, expr.name()) - variables.begin()};
  std::array<Operand, 3> operands;
  for (int i = 0; i < expr.call().arguments_size(); ++i) operands[i] = compile(expr.call().arguments(i), variables);
  code_.push_back({function_of(expr.call()).op, operands[0], operands[1], operands[2]});
  return {Operand::Kind::kSlot, static_cast<int64_t>(code_.size()) - 1};
}

int64_t IntegerProgram::evaluate(std::span<const int64_t> values) const {
  std::array<int64_t, kMaxNodes> storage;  // Not cleared: a slot is written before it is read.
  int64_t* const slots = storage.data();
  const int64_t* const variables = values.data();
  const auto read = [&](const Operand& operand) {
    if (operand.kind == Operand::Kind::kLiteral) return operand.value;
    return (operand.kind == Operand::Kind::kVariable ? variables : slots)[operand.value];
  };
  int64_t* next = slots;
  for (const Instruction& step : code_) *next++ = apply_op(step.op, read(step.x), read(step.y), read(step.z));
  return read(result_);
}

}  // namespace warptune::expr
