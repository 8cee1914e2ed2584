#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace warptune::expr {

enum class Dialect {
  kArithmetic,  ///< Epilogues and search spaces: numbers, names, tensor elements and the functions of functions.h.
  kFormula,     ///< A spec's formulas, which add strings, lists, comprehensions, `in` and the bitwise operators.
};

struct Token {
  enum class Kind { kNumber, kName, kString, kSymbol, kEnd };

  Kind kind;  ///< Keywords are symbols.
  std::string_view text;
  size_t position;
};

/// The tokens point into `text`, and the last is kEnd. Throws kInvalidArgument.
std::vector<Token> tokenize(std::string_view text, Dialect dialect);

/// Whether `text` is read as one kName token in every dialect.
bool is_name(std::string_view text);

/// Throws kInvalidArgument: the message, then `text`, then a caret under its byte `position`.
[[noreturn]] void fail_at(std::string_view text, size_t position, std::string_view message);

}  // namespace warptune::expr
