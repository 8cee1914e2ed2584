#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace warptune::expr {

struct Token {
  enum class Kind { kNumber, kName, kSymbol, kEnd };

  Kind kind;  ///< Keywords are symbols.
  std::string_view text;
  size_t position;
};

/// The tokens point into `text`, and the last is kEnd. Throws kInvalidArgument.
std::vector<Token> tokenize(std::string_view text);

/// Whether `text` is read as one kName token.
bool is_name(std::string_view text);

/// Throws kInvalidArgument: the message, then `text`, then a caret under its byte `position`.
[[noreturn]] void fail_at(std::string_view text, size_t position, std::string_view message);

}  // namespace warptune::expr
