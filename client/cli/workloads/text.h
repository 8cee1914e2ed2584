// Small operations on text that the readers share.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace warptune::workloads {

inline constexpr std::string_view kDigits = "0123456789";

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

inline bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of(kDigits) == std::string_view::npos;
}

/// Throws kInvalidArgument if a file has more lines than any reader takes.
void check_line_count(std::string_view text);

bool is_blank_or_comment(std::string_view line);

/// Treats quotes as plain text, because logs leave them unclosed.
std::vector<std::string_view> split_at_blanks(std::string_view line);

/// Whether a factor such as alpha or beta, perhaps with a decimal comma, has this value. Throws kInvalidArgument.
bool factor_equals(const std::string& text, double value, std::string_view what);

}  // namespace warptune::workloads
