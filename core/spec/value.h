// The values of formulas, and what Python's operators and functions do with them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace warptune::spec {

/// True and False are 1 and 0. Every method throws kInvalidArgument for a value of the wrong kind.
struct Value {
  using List = std::vector<Value>;

  static Value of(List items) { return {std::make_shared<const List>(std::move(items))}; }
  /// Returns a number if the text spells one, and otherwise a string.
  static Value read(std::string_view text);

  /// Also accepts a float that is a whole number.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const List& list() const;
  [[nodiscard]] bool is_true() const;
  [[nodiscard]] bool is_integer() const { return std::holds_alternative<int64_t>(held); }
  [[nodiscard]] bool is_number() const { return is_integer() || std::holds_alternative<double>(held); }
  [[nodiscard]] bool is_list() const { return std::holds_alternative<std::shared_ptr<const List>>(held); }
  /// Writes a number as a C++ literal, and a string without quotes.
  [[nodiscard]] std::string text() const;

  std::variant<int64_t, double, std::string, std::shared_ptr<const List>> held;
};

inline constexpr int64_t kLongestList = 100'000;

using Operator = Value (*)(const Value&, const Value&);
using BuiltinFunction = std::function<Value(std::span<const Value>)>;

/// Returns the binary operator with this symbol, such as "//" or "not in". "index" is x[i].
Operator operator_named(std::string_view symbol);

/// Throws kInvalidArgument if no function has this name, or it does not take this many arguments.
BuiltinFunction function_named(const std::string& name, size_t arguments);

}  // namespace warptune::spec
