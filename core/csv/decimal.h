#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "core/base/spelling.h"

namespace warptune {

/// Reads a number that has a decimal point or a decimal comma, and no thousands separators.
inline std::optional<double> parse_decimal(std::string text) {
  std::ranges::replace(text, ',', '.');
  return parse_number<double>(text.substr(text.starts_with('+') ? 1 : 0));
}

}  // namespace warptune
