// Delimited text as rows of cells.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace warptune::workloads {

/// In the order in which to try them. A space stands for any run of blanks.
inline constexpr std::array<char, 6> kSeparators = {',', ';', '\t', '|', ':', ' '};

struct SheetRow {
  size_t line = 0;                 ///< Where it starts.
  std::vector<std::string> cells;  ///< Trimmed. The last is not empty.
};

struct Sheet {
  char separator = ',';
  std::vector<SheetRow> rows;  ///< Without empty rows, rules such as ---, and comments that start with "# ".
};

/// A cell in double quotes may hold separators, line breaks and doubled quotes. Any other quote is plain text.
/// Throws kInvalidArgument past the limit on cells.
Sheet split_sheet(std::string_view text, char separator);

}  // namespace warptune::workloads
