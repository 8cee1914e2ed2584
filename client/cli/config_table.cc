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

/// Appends each new key to `keys`, so that the columns keep the family's own order.
Settings settings_of(const std::string& config, std::vector<std::string>& keys) {
  Settings settings;
  for (const auto& [key, value] : split_config(config)) {
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
    settings[key] = value;
  }
  return settings;
}

}  // namespace

ConfigTable::ConfigTable(std::vector<TextTable::Column> columns) : columns_(std::move(columns)) {}

void ConfigTable::add(const v1::Candidate& candidate, std::vector<std::string> cells, std::string remark) {
  auto family = std::ranges::find(families_, candidate.family(), &FamilyRows::name);
  if (family == families_.end()) family = families_.insert(family, {.name = candidate.family()});
  family->rows.push_back({std::move(cells), candidate.config(), std::move(remark)});
}

std::string ConfigTable::text() const {
  std::vector<std::string> tables;
  for (const FamilyRows& family : families_) tables.push_back(text_of(family));
  return joined(tables, "\n");
}

void ConfigTable::print() const { print_text(text()); }

std::string ConfigTable::text_of(const FamilyRows& family) const {
  std::vector<std::string> keys;
  std::vector<Settings> settings;
  for (const Row& row : family.rows) settings.push_back(settings_of(row.config, keys));

  std::vector<std::string> fixed;
  std::vector<TextTable::Column> columns = columns_;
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
  for (size_t i = 0; i < family.rows.size(); ++i) {
    std::vector<std::string> cells = family.rows[i].cells;
    while (cells.size() < settings_end) cells.push_back(settings[i][columns[cells.size()].title]);
    cells.push_back(family.rows[i].remark);
    table.add(std::move(cells));
  }
  return printable(joined({family.name, joined(fixed, ",")}, " with ")) + "\n" + table.text();
}

}  // namespace warptune::cli
