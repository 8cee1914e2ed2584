#include "client/cli/config_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/printable.h"
#include "core/problem/custom/custom.h"

namespace warptune::cli {
namespace {

using Settings = std::map<std::string, std::string>;

/// The rows are those of one family.
std::string family_table(std::vector<TextTable::Column> columns, const std::vector<ConfigRow>& rows) {
  std::vector<std::string> keys;  // In the family's own order.
  std::vector<Settings> settings(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const auto& [key, value] : split_config(rows[i].candidate->config())) {
      if (std::ranges::count(keys, key) == 0) keys.push_back(key);
      settings[i][key] = value;
    }
  }
  std::vector<std::string> fixed;
  for (const std::string& key : keys) {
    const std::string first = settings.front()[key];
    if (std::ranges::all_of(settings, [&](Settings& row) { return row[key] == first; })) {
      fixed.push_back(fmt::format("{}={}", key, first));
    } else {
      columns.push_back({key});
    }
  }
  const size_t settings_end = columns.size();
  columns.push_back({"", kLeft});

  TextTable table(columns);
  for (size_t i = 0; i < rows.size(); ++i) {
    std::vector<std::string> cells = rows[i].cells;
    while (cells.size() < settings_end) cells.push_back(settings[i][columns[cells.size()].title]);
    cells.push_back(rows[i].remark);
    table.add(std::move(cells));
  }
  return printable(joined({rows.front().candidate->family(), joined(fixed, ",")}, " with ")) + "\n" + table.text();
}

}  // namespace

std::string config_tables(const std::vector<TextTable::Column>& columns, const std::vector<ConfigRow>& rows) {
  std::map<std::string, std::vector<ConfigRow>> by_family;
  for (const ConfigRow& row : rows) by_family[row.candidate->family()].push_back(row);
  std::vector<std::string> tables;
  for (const ConfigRow& row : rows) {
    if (const auto family = by_family.extract(row.candidate->family()))
      tables.push_back(family_table(columns, family.mapped()));
  }
  return joined(tables, "\n");
}

}  // namespace warptune::cli
