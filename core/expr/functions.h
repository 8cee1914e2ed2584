// The operators and functions of epilogues and search spaces.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "warptune/v1/problem.pb.h"

namespace warptune::expr {

enum class Op : uint8_t {
  kOr,
  kAnd,
  kNot,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kEqual,
  kNotEqual,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kNegate,
  kPower,
  kWhere,
  kMin,
  kMax,
  kAbs,
  kClamp,
  kFloor,
  kInt,
  kRelu,
  kCeilDivide,
  kRoundUp,
  kRealFunction,  ///< exp, gelu and the like: one float in, one float out.
};

/// How tightly an operator binds, as in Python. A function is an atom.
enum class Precedence : uint8_t {
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kNegation,
  kPower,
  kAtom
};

struct Function {
  std::string_view name;
  int arity;
  Op op;
  Precedence precedence = Precedence::kAtom;
  std::string_view device_name = name;  ///< The function of kernels/ptx/math.cuh that computes it.

  [[nodiscard]] bool is_for_spaces_only() const { return op == Op::kCeilDivide || op == Op::kRoundUp; }
};

std::span<const Function> all_functions();

/// Returns null if there is no function of that name and arity.
const Function* find_function(std::string_view name, int arity);

/// Throws kInvalidArgument if no function has the call's name and arity.
const Function& function_of(const v1::Expr::Call& call);

}  // namespace warptune::expr
