// Results as the rows that `export` writes and `import` reads. docs/cli.md lists the columns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/results.pb.h"

namespace warptune::cli {

/// None of these ends with a line break.
std::string result_csv_header();
std::string result_as_csv(const v1::Result& result);
std::string result_as_json(const v1::Result& result);

struct ResultRow {
  size_t line = 0;
  v1::Result result;
  std::string mistake;  ///< Why it could not be read, if so.
};

/// Takes CSV or JSON lines, as any editor or spreadsheet saved them. Throws kInvalidArgument if it is neither.
std::vector<ResultRow> read_result_rows(std::string_view bytes);

}  // namespace warptune::cli
