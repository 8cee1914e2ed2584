// Tables of comma-separated values, plain or gzipped.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace warptune::strategy {

struct CsvRow {
  size_t line = 0;                 ///< From 1.
  std::vector<std::string> cells;  ///< Without their quotes and the blanks around them.
};

struct Csv {
  char separator = 0;
  CsvRow header;
  std::vector<CsvRow> rows;
};

/// The table from the header on, which is the first line to name `column`, in any case. Its separator may be a comma, a
/// semicolon or a tab. Rows of empty cells and lines that start with # are left out. Throws kInvalidArgument.
Csv read_csv(const std::filesystem::path& file, std::string_view column);

std::string lower_case(std::string text);

}  // namespace warptune::strategy
