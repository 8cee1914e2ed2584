#include "core/csv/writer.h"

#include <csv.h>

#include <nlohmann/json.hpp>
#include <vector>

#include "core/base/encoding.h"
#include "core/base/spelling.h"

namespace warptune {
namespace {

bool needs_apostrophe(const std::string& text) {
  // Some spreadsheets skip leading blanks, and take full-width signs for the plain ones. A spreadsheet drops the first
  // apostrophe, and so does `import`.
  const std::string plain = half_width(plain_punctuation(text));
  const size_t start = plain.find_first_not_of(' ');
  if (start == std::string::npos) return false;
  if (plain.find_first_of("=+-@\t\r\n'") == start) return true;
  // A hash such as 00731e52 would turn into a number.
  return text.find_first_not_of("0123456789e") == std::string::npos &&
         (text.size() > 9 || text[0] == '0' || text.find('e') != std::string::npos);
}

std::string csv_cell(const nlohmann::ordered_json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  std::string text = value.get<std::string>();
  if (needs_apostrophe(text)) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

}  // namespace

std::string csv_header(const nlohmann::ordered_json& record) {
  std::vector<std::string> names;
  for (const auto& column : record.items()) names.push_back(column.key());
  return join(names, ",");
}

std::string csv_row(const nlohmann::ordered_json& record) {
  std::vector<std::string> cells;
  for (const auto& value : record) cells.push_back(csv_cell(value));
  return join(cells, ",");
}

}  // namespace warptune
