#include "tuner/search/space_file/space_file.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <utility>

#include "core/base/fail.h"
#include "tuner/search/space_file/csv.h"

namespace warptune::strategy {
namespace {

class SpaceReader {
 public:
  SpaceReader(std::string name, Csv csv)
      : name_(std::move(name)), separator_(csv.separator), header_(std::move(csv.header)), rows_(std::move(csv.rows)) {}

  SpaceFile read() && {
    if (rows_.empty()) reject(header_, "there are no rows below the header");
    for (const CsvRow& row : rows_) {
      if (row.cells.size() == header_.cells.size()) continue;
      reject(row, fmt::format("the row has {} cells and the header {}", row.cells.size(), header_.cells.size()));
    }
    file_.space.listed.resize(rows_.size());
    read_columns();
    if (file_.parameters.empty()) reject(header_, "no column is a parameter");

    for (size_t r = 0; r < rows_.size(); ++r) {
      const Point& point = file_.space.listed[r];
      if (file_.time_ms.emplace(point, time_in(rows_[r])).second) continue;
      const auto first = std::ranges::find(file_.space.listed, point) - file_.space.listed.begin();
      reject(rows_[r], fmt::format("line {} has the same configuration", rows_[first].line));
    }
    return std::move(file_);
  }

 private:
  [[noreturn]] void reject(const CsvRow& row, const std::string& cause) const {
    fail(Code::kInvalidArgument, "{}:{}: {}", name_, row.line, cause);
  }

  /// Where commas separate the cells, one within a cell may as well mark thousands as decimals, so it is no number.
  [[nodiscard]] std::optional<double> number_in(std::string cell) const {
    if (separator_ != ',') std::ranges::replace(cell, ',', '.');
    double value = 0;
    const char* last = cell.data() + cell.size();
    const auto [end, error] = std::from_chars(cell.data() + (cell.starts_with('+') ? 1 : 0), last, value);
    if (error != std::errc() || end != last || !std::isfinite(value)) return std::nullopt;
    return value;
  }

  void read_columns() {
    std::set<std::string> names;
    for (size_t column = 0; column < header_.cells.size(); ++column) {
      const std::string& name = header_.cells[column];
      if (name.empty()) continue;  // Row numbers, or what a spreadsheet has beside its table.
      const std::string key = lower_case(name);
      const bool is_reserved = key == "time_ms" || key == "status";
      if (!names.insert(is_reserved ? key : name).second)
        reject(header_, fmt::format("two columns are named {}", name));
      if (is_reserved) {
        (key == "status" ? status_column_ : time_column_) = column;
      } else {
        read_parameter(column);
      }
    }
  }

  void read_parameter(size_t column) {
    const std::string& name = header_.cells[column];
    const bool is_numeric =
        std::ranges::all_of(rows_, [&](const CsvRow& row) { return number_in(row.cells[column]).has_value(); });
    SpaceFile::Parameter parameter{.name = name};
    Axis axis{.is_numeric = is_numeric};
    std::map<std::pair<double, std::string>, int> indices;
    for (size_t r = 0; r < rows_.size(); ++r) {
      const std::string& cell = rows_[r].cells[column];
      if (cell.empty()) reject(rows_[r], fmt::format("{} has no value", name));
      const auto key = is_numeric ? std::pair(*number_in(cell), std::string()) : std::pair(0.0, cell);
      const auto [entry, is_new] = indices.try_emplace(key, indices.size());
      if (is_new) {
        axis.values.push_back(is_numeric ? key.first : entry->second);
        parameter.spellings.push_back(is_numeric ? fmt::format("{}", key.first) : cell);
      }
      file_.space.listed[r].push_back(entry->second);
    }
    file_.parameters.push_back(std::move(parameter));
    file_.space.axes.push_back(std::move(axis));
  }

  [[nodiscard]] std::optional<double> time_in(const CsvRow& row) const {
    const std::string& cell = row.cells[*time_column_];
    const std::string status = status_column_ ? lower_case(row.cells[*status_column_]) : "";
    if (status.empty() ? cell.empty() : status.ends_with("failed")) return std::nullopt;
    if (!status.empty() && status != "ok") {
      if (!number_in(cell)) return std::nullopt;
      reject(row, fmt::format("the status '{}' is neither ok nor ends in failed, and the row has a time", status));
    }
    const std::optional<double> time = number_in(cell);
    if (!time || *time <= 0) reject(row, fmt::format("time_ms is '{}', which is not a number above zero", cell));
    return time;
  }

  const std::string name_;
  const char separator_;
  const CsvRow header_;
  const std::vector<CsvRow> rows_;
  std::optional<size_t> time_column_, status_column_;
  SpaceFile file_;
};

}  // namespace

std::string SpaceFile::config_of(const Point& point) const {
  std::string config;
  for (size_t a = 0; a < parameters.size(); ++a) {
    config += fmt::format("{}{}={}", a > 0 ? "," : "", parameters[a].name, parameters[a].spellings[point[a]]);
  }
  return config;
}

SpaceFile read_space_file(const std::filesystem::path& file) {
  return SpaceReader(file.string(), read_csv(file, "time_ms")).read();
}

}  // namespace warptune::strategy
