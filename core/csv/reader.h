// Delimited text as rows of cells.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace warptune {

struct SheetRow {
  size_t line = 0;                 ///< The line on which the row starts, counted from 1.
  std::vector<std::string> cells;  ///< The cells are trimmed, and the empty ones at the end are left out.
  size_t width = 0;                ///< The number of cells, with the empty ones at the end.
  std::string mistake;             ///< If it is not empty, the cells may be split wrongly, for this reason.
};

struct Sheet {
  char separator = ',';
  std::vector<SheetRow> rows;  ///< Empty rows, comments and rules such as --- are left out.
};

/// Reads RFC 4180 with any separator, where a space stands for any run of blanks. A quote that does not enclose a cell
/// is plain text. Lines that start with `comment` are skipped. Throws kInvalidArgument past the limit on cells.
Sheet read_csv(std::string_view text, char separator, std::string_view comment = "# ");

}  // namespace warptune
