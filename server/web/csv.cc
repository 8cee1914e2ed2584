#include "server/web/csv.h"

#include "core/base/spreadsheet.h"

namespace warptune::server::web {
namespace {

std::string csv_cell(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string()) return value.dump();
  const auto& text = value.get_ref<const std::string&>();
  std::string cell = may_be_formula(text) ? "\"'" : "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace

std::string as_csv(const Json& blank, const Json& rows) {
  std::string text;
  const auto end_line = [&] { text.replace(text.size() - 1, 1, "\r\n"); };
  for (const auto& column : blank.items()) text += column.key() + ',';
  end_line();
  for (const Json& row : rows) {
    for (const Json& value : row) text += csv_cell(value) + ',';
    end_line();
  }
  return text;
}

}  // namespace warptune::server::web
