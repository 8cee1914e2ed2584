#include "core/base/spreadsheet.h"

#include <algorithm>
#include <array>

#include "core/base/encoding.h"

namespace warptune {

bool may_be_formula(std::string_view text) {
  // Some spreadsheets pass over leading blanks, and take full-width signs for the plain ones.
  constexpr std::array kStarts = {"=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠"};
  std::string plain = plain_punctuation(text);
  plain.erase(0, plain.find_first_not_of(' '));
  return std::ranges::any_of(kStarts, [&](const char* start) { return plain.starts_with(start); });
}

}  // namespace warptune
