#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warptune::v1 {
class Expr;
}

namespace warptune::expr {

enum class Op : uint8_t;

/// An expression over named integers, prepared to be evaluated millions of times: a search space's constraint.
class IntegerProgram {
 public:
  /// Throws kInvalidArgument for a name that is not among `variables`, or for anything that is not an integer.
  IntegerProgram(std::string_view text, std::span<const std::string> variables);

  /// `values` lines up with the constructor's `variables`. A comparison gives 0 or 1.
  [[nodiscard]] int64_t evaluate(std::span<const int64_t> values) const;

 private:
  /// A literal, or the index of a variable or of a slot.
  struct Operand {
    enum class Kind : uint8_t { kLiteral, kVariable, kSlot };
    Kind kind = Kind::kLiteral;
    int64_t value = 0;
  };

  struct Instruction {
    Op op;
    Operand x, y, z;
  };

  Operand compile(const v1::Expr& expr, std::span<const std::string> variables);

  std::vector<Instruction> code_;  ///< Instruction i writes slot i.
  Operand result_;
};

}  // namespace warptune::expr
