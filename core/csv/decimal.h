#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>

namespace warptune {

/// Reads a number that has a decimal point or a decimal comma, and no thousands separators.
inline std::optional<double> parse_decimal(std::string text) {
  std::ranges::replace(text, ',', '.');
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

}  // namespace warptune
