// Words in what people type, and in the messages that answer them.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warptune {

/// Changes ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

/// Removes white space from both ends.
std::string_view trimmed(std::string_view text);

/// The number that the whole of `text` spells, with no blanks and no plus sign. Empty if it is none, or out of range.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string join(const std::vector<std::string>& words, std::string_view separator);

/// The remedy for a word that is not among `known`: "did you mean 'x'?" if one is close, else "use one of x, y".
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace warptune
