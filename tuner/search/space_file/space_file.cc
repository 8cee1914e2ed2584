#include "tuner/search/space_file/space_file.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <set>
#include <span>
#include <utility>

#include "core/base/descriptor.h"
#include "core/base/encoding.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/csv/decimal.h"
#include "core/csv/reader.h"

namespace warptune::strategy {
namespace {

/// Reads a file that may be gzipped. zlib passes one that is not compressed through as it is.
std::string unpacked(const std::filesystem::path& file) {
  constexpr size_t kMostBytes = size_t{256} << 20;
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rb"), gzclose);
  if (!stream) fail(Code::kInvalidArgument, "cannot read {}: {}", file.string(), error_text());
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  for (int count = 0; (count = gzread(stream.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > kMostBytes)
      fail(Code::kInvalidArgument, "{} holds more than {} MiB of text", file.string(), kMostBytes >> 20);
  }
  int status = Z_OK;
  const char* cause = gzerror(stream.get(), &status);  // The cause starts with the file's name.
  if (status != Z_OK) fail(Code::kInvalidArgument, "cannot read {}", cause);
  return bytes;
}

class SpaceReader {
 public:
  /// The first of the `rows` is the header.
  SpaceReader(std::string name, std::span<SheetRow> rows, char separator)
      : name_(std::move(name)), separator_(separator), header_(rows.front()), rows_(rows.subspan(1)) {}

  SpaceFile read() && {
    if (rows_.empty()) reject(header_, "there are no rows below the header");
    for (SheetRow& row : rows_) {
      if (!row.mistake.empty()) reject(row, row.mistake);
      if (row.width != header_.width)
        reject(row, fmt::format("the row has {} cells and the header {}", row.width, header_.width));
      row.cells.resize(row.width);
    }
    file_.space.listed.resize(rows_.size());
    read_columns();
    if (file_.settings.empty()) reject(header_, "no column is a parameter");

    for (size_t r = 0; r < rows_.size(); ++r) {
      const Point& point = file_.space.listed[r];
      if (file_.time_ms.emplace(point, time_in(rows_[r])).second) continue;
      const auto first = std::ranges::find(file_.space.listed, point) - file_.space.listed.begin();
      reject(rows_[r], fmt::format("line {} has the same configuration", rows_[first].line));
    }
    return std::move(file_);
  }

 private:
  [[noreturn]] void reject(const SheetRow& row, const std::string& cause) const {
    fail(Code::kInvalidArgument, "{}:{}: {}", name_, row.line, cause);
  }

  /// Where commas separate the cells, a comma within a cell could mark thousands or decimals, so the cell is no number.
  [[nodiscard]] std::optional<double> number_in(const std::string& cell) const {
    if (separator_ == ',' && cell.find(',') != std::string::npos) return std::nullopt;
    const std::optional<double> value = parse_decimal(cell);
    return value && std::isfinite(*value) ? value : std::nullopt;
  }

  void read_columns() {
    std::set<std::string> names;
    for (size_t column = 0; column < header_.cells.size(); ++column) {
      const std::string& name = header_.cells[column];
      if (name.empty()) continue;  // The column holds row numbers, or notes beside the table.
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
        std::ranges::all_of(rows_, [&](const SheetRow& row) { return number_in(row.cells[column]).has_value(); });
    std::vector<std::string>& settings = file_.settings.emplace_back();
    Axis& axis = file_.space.axes.emplace_back(Axis{.is_numeric = is_numeric});
    std::map<std::pair<double, std::string>, int> indices;
    for (size_t r = 0; r < rows_.size(); ++r) {
      const std::string& cell = rows_[r].cells[column];
      if (cell.empty()) reject(rows_[r], fmt::format("{} has no value", name));
      const auto key = is_numeric ? std::pair(*number_in(cell), std::string()) : std::pair(0.0, cell);
      const auto [entry, is_new] = indices.try_emplace(key, indices.size());
      if (is_new) {
        axis.values.push_back(is_numeric ? key.first : entry->second);
        settings.push_back(name + '=' + (is_numeric ? fmt::format("{}", key.first) : cell));
      }
      file_.space.listed[r].push_back(entry->second);
    }
  }

  [[nodiscard]] std::optional<double> time_in(const SheetRow& row) const {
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
  const SheetRow& header_;
  const std::span<SheetRow> rows_;
  std::optional<size_t> time_column_, status_column_;
  SpaceFile file_;
};

}  // namespace

std::string SpaceFile::config_of(const Point& point) const {
  std::string config;
  for (size_t a = 0; a < settings.size(); ++a) config += (a > 0 ? "," : "") + settings[a][point[a]];
  return config;
}

SpaceFile read_space_file(const std::filesystem::path& file) {
  const std::string text = to_utf8(unpacked(file), file.string());
  const auto is_header = [](const SheetRow& row) { return std::ranges::count(row.cells, "time_ms", lower_case) > 0; };
  for (const char separator : {',', ';', '\t'}) {
    Sheet sheet = read_csv(text, separator, /*comment=*/"#");
    if (const auto header = std::ranges::find_if(sheet.rows, is_header); header != sheet.rows.end())
      return SpaceReader(file.string(), {header, sheet.rows.end()}, separator).read();
  }
  fail(Code::kInvalidArgument, "{} has no header with a column time_ms; it should be a CSV file, plain or gzipped",
       file.string());
}

}  // namespace warptune::strategy
