#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace warptune::expr {

/// An expression over named integers, prepared to be evaluated millions of times: a search space's constraint.
class IntegerProgram {
 public:
  /// Throws kInvalidArgument for a name that is not among `variables`, or for anything that is not an integer.
  IntegerProgram(std::string_view text, std::span<const std::string> variables);

  /// `values` lines up with the constructor's `variables`. A comparison gives 0 or 1.
  [[nodiscard]] int64_t evaluate(std::span<const int64_t> values) const;

  /// The highest index of a variable that it reads, or -1.
  [[nodiscard]] int last_variable() const;
};

}  // namespace warptune::expr
