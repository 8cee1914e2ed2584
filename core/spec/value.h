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
  /// A number if the text is one, else the text.
  static Value read(std::string_view text);

  /// Takes a float that is whole, too.
  [[nodiscard]] int64_t integer() const;
  [[nodiscard]] double real() const;
  [[nodiscard]] const List& list() const;
  [[nodiscard]] bool is_true() const;
  [[nodiscard]] bool is_integer() const { return std::holds_alternative<int64_t>(held); }
  [[nodiscard]] bool is_number() const { return is_integer() || std::holds_alternative<double>(held); }
  [[nodiscard]] bool is_list() const { return std::holds_alternative<std::shared_ptr<const List>>(held); }
  /// As C++ would read a number. A text has no quotes.
  [[nodiscard]] std::string text() const;

  std::variant<int64_t, double, std::string, std::shared_ptr<const List>> held;
};

inline constexpr int64_t kLongestList = 100'000;

using Operator = Value (*)(const Value&, const Value&);
using Function = std::function<Value(std::span<const Value>)>;

/// By its symbol, such as "//" or "not in". "[" indexes.
Operator operator_named(std::string_view symbol);

/// Throws kInvalidArgument if there is none, or it does not take so many arguments.
Function function_named(const std::string& name, size_t arguments);

}  // namespace warptune::spec
