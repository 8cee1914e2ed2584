#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warptune {

/// Splits a line as a shell does: quotes of either kind and backslashes keep blanks, and a word that starts with `#`
/// starts a comment. Throws kInvalidArgument.
std::vector<std::string> split_words(std::string_view line);

struct MarkedWord {
  std::string text;
  bool quoted = false;  ///< Whether it was typed with any quote or backslash.
};

std::vector<MarkedWord> split_marked_words(std::string_view line);

/// Splits at each LF, CRLF or CR.
std::vector<std::string_view> split_lines(std::string_view text);

/// The text as split_words reads it back, in quotes if it needs them.
std::string quoted_word(std::string_view text);

/// Splits at each of the `separators`, and trims blanks from the pieces. An empty text has none.
std::vector<std::string> split_list(std::string_view text, std::string_view separators);

}  // namespace warptune
