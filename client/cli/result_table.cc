#include "client/cli/result_table.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <fmt/ranges.h>

#include <array>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "client/cli/workloads/table_reader.h"
#include "client/cli/workloads/text.h"
#include "client/rpc/result.h"
#include "core/base/encoding.h"
#include "core/base/fail.h"
#include "core/base/json_limits.h"
#include "core/base/printable.h"
#include "core/base/spelling.h"
#include "core/csv/writer.h"

namespace warptune::cli {
namespace {

using Record = nlohmann::ordered_json;

/// Gives a column's text, or nothing if the row has none.
using Cells = std::function<std::string(const std::string& column)>;

constexpr std::array kNeededColumns = {"problem", "device", "family", "config", "time_us"};

bool names_library(std::string_view family) { return family == "cublaslt" || family == "cudnn"; }

void put_trial(const v1::Trial& trial, const std::string& prefix, Record& record) {
  const auto put = [&](const char* column, bool is_known, const auto& value) {
    record[prefix + column] = trial.has_timing() && is_known ? Record(value) : Record();
  };
  put("family", true, trial.candidate().family());
  put("config", true, trial.candidate().config());
  put("revision", true, trial.revision());
  put("time_us", true, trial.timing().median_us());
  put("low_us", trial.timing().low_us() > 0, trial.timing().low_us());
  put("high_us", trial.timing().high_us() > 0, trial.timing().high_us());
  put("joules", trial.has_joules(), trial.joules());
}

Record record_of(const v1::Result& result) {
  const int64_t ms = result.measured_unix_ms();
  Record record{{"problem", result.problem()}, {"name", result.name()}, {"device", result.device()}};
  put_trial(winner_of(result), "", record);
  put_trial(loser_of(result), "other_", record);
  record["compiler"] = result.compiler();
  record["driver"] = result.driver();
  record["measured_at"] =
      ms > 0 ? Record(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromUnixMillis(ms), absl::UTCTimeZone()))
             : Record();
  record["timing_method"] = timing_word(result);
  record["imported_by"] = result.imported_by().empty() ? Record() : Record(result.imported_by());
  return record;
}

std::string text_of_value(const Record& value) {
  return value.is_null() ? "" : value.is_string() ? value.get<std::string>() : value.dump();
}

std::string plain_cell(const std::string& cell) { return lower_case(trimmed(half_width(plain_punctuation(cell)))); }

/// Takes RFC 3339, and the looser forms of spreadsheets, such as 2025/1/31 17:45. The default time zone is UTC.
int64_t unix_ms_of(const std::string& cell) {
  if (cell.empty()) return 0;
  const std::string text = absl::StrReplaceAll(lower_case(cell), {{"/", "-"}, {",", "."}, {"utc", "z"}, {"t", " "}});
  for (const char* time_of_day : {"", " %H:%M", " %H:%M:%E*S"}) {
    for (const char* zone : {"", " %Ez"}) {
      if (absl::Time time; absl::ParseTime(absl::StrCat("%E4Y-%m-%d", time_of_day, zone), text, &time, nullptr))
        return absl::ToUnixMillis(time);
    }
  }
  fail(Code::kInvalidArgument, "measured_at is '{}'; write it like 2025-01-31T17:45:00Z", cell);
}

/// The exports of release 0.1 lack the column.
v1::TimingMethod timing_method_of(const std::string& cell) {
  const std::string word = plain_cell(cell);
  const std::optional<v1::TimingMethod> method = word.empty() ? v1::TIMING_METHOD_CHAINED : timing_method_named(word);
  if (!method) fail(Code::kInvalidArgument, "timing_method is '{}'; write interleaved or chained", cell);
  return *method;
}

void take_trial(const Cells& cells, const std::string& prefix, char separator, v1::Result& result) {
  const std::string family = plain_cell(cells(prefix + "family")), revision = plain_cell(cells(prefix + "revision"));
  for (const char* column : {"family", "config", "time_us"}) {
    if (cells(prefix + column).empty()) fail(Code::kInvalidArgument, "the row has no {}{}", prefix, column);
  }
  v1::Trial& trial = names_library(family) ? *result.mutable_library() : *result.mutable_own();
  if (trial.has_candidate())
    fail(Code::kInvalidArgument, "of the families '{}' and '{}', just one must be cublaslt or cudnn",
         trial.candidate().family(), family);
  trial.mutable_candidate()->set_family(family);
  trial.mutable_candidate()->set_config(cells(prefix + "config"));
  trial.set_revision(revision);
  const workloads::CellNumbers numbers(separator);
  const auto real = [&](const char* column) { return numbers.parse_real(cells(prefix + column), prefix + column); };
  if (names_library(family)) {
    constexpr int64_t kHighestVersion = 1'000'000'000;
    if (revision.empty())
      fail(Code::kInvalidArgument, "the row has no {}revision, which is {}'s version", prefix, family);
    trial.mutable_candidate()->set_library_version(numbers.parse(revision, prefix + "revision", kHighestVersion));
  }
  trial.mutable_timing()->set_median_us(real("time_us"));
  trial.mutable_timing()->set_low_us(real("low_us"));
  trial.mutable_timing()->set_high_us(real("high_us"));
  if (!cells(prefix + "joules").empty()) trial.set_joules(real("joules"));
}

ResultRow row_from(size_t line, const Cells& cells, char separator) {
  ResultRow row{line};
  try {
    for (const char* column : kNeededColumns) {
      if (cells(column).empty()) fail(Code::kInvalidArgument, "the row has no {}", column);
    }
    row.result.set_problem(plain_punctuation(cells("problem")));
    row.result.set_name(cells("name"));
    row.result.set_device(cells("device"));
    take_trial(cells, "", separator, row.result);
    if (!(cells("other_family") + cells("other_config") + cells("other_time_us")).empty())
      take_trial(cells, "other_", separator, row.result);
    row.result.set_compiler(cells("compiler"));
    row.result.set_driver(cells("driver"));
    row.result.set_measured_unix_ms(unix_ms_of(cells("measured_at")));
    row.result.set_timing_method(timing_method_of(cells("timing_method")));
  } catch (const Error& error) {
    row.mistake = error.what();
  }
  return row;
}

ResultRow row_from_json(size_t line, std::string_view text) {
  try {
    check_json_limits(text);
  } catch (const Error& error) {
    return {.line = line, .mistake = error.what()};
  }
  const Record record = Record::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) return {.line = line, .mistake = "the line is not one JSON object"};
  const auto cells = [&](const std::string& column) {
    const auto value = record.find(column);
    if (value == record.end()) return std::string();
    if (value->is_structured()) fail(Code::kInvalidArgument, "{} is neither text nor a number", column);
    return text_of_value(*value);
  };
  return row_from(line, cells, ',');
}

std::vector<ResultRow> rows_of_json(std::string_view text) {
  std::vector<ResultRow> rows;
  for (size_t line = 1; !text.empty(); ++line) {
    if (const std::string_view next = trimmed(take_line(text)); !workloads::is_blank_or_comment(next))
      rows.push_back(row_from_json(line, next));
  }
  return rows;
}

/// Returns nothing if the sheet has no header. Rows above the first header are titles, and each further header starts
/// another table.
std::optional<std::vector<ResultRow>> rows_of_sheet(const Sheet& sheet) {
  std::vector<ResultRow> rows;
  std::map<std::string, std::optional<size_t>> columns;
  size_t width = 0;
  for (const SheetRow& row : sheet.rows) {
    workloads::Header header(row);
    if (header.has({"problem"}) && header.has({"device"})) {
      for (const char* column : kNeededColumns) {
        if (!header.has({column})) fail(Code::kInvalidArgument, "the header in line {} has no {}", row.line, column);
      }
      for (const Record all = record_of({}); const auto& column : all.items())
        columns[column.key()] = header.find({column.key()});
      width = row.cells.size();
    } else if (width > 0 && !row.mistake.empty()) {
      rows.push_back({.line = row.line, .mistake = row.mistake});
    } else if (width > 0 && row.cells.size() > width) {
      rows.push_back({.line = row.line,
                      .mistake = fmt::format("the row has {} cells and the header {}; put the config in quotes",
                                             row.cells.size(), width)});
    } else if (width > 0) {
      const auto cells = [&](const std::string& name) {
        const std::optional<size_t> column = columns.at(name);
        const std::string cell = column && *column < row.cells.size() ? row.cells[*column] : "";
        return cell.starts_with('\'') ? cell.substr(1) : cell;
      };
      rows.push_back(row_from(row.line, cells, sheet.separator));
    }
  }
  return width > 0 ? std::optional(std::move(rows)) : std::nullopt;
}

}  // namespace

std::string result_csv_header() { return csv_header(record_of({})); }

std::string result_as_csv(const v1::Result& result) {
  Record record = record_of(result);
  for (Record& value : record) {
    if (value.is_string()) value = printable(value.get<std::string>());
  }
  return csv_row(record);
}

std::string result_as_json(const v1::Result& result) {
  return printable(record_of(result).dump(-1, ' ', false, Record::error_handler_t::replace));
}

std::vector<ResultRow> read_result_rows(std::string_view bytes) {
  if (bytes.starts_with("PK\x03\x04")) fail(Code::kInvalidArgument, "this is a workbook, not text; save it as CSV");
  const std::string text = to_utf8(bytes);
  workloads::check_line_count(text);
  std::string_view first;
  for (std::string_view rest = text; !rest.empty() && workloads::is_blank_or_comment(first);) first = take_line(rest);
  if (workloads::is_blank_or_comment(first) || trimmed(first).starts_with('{')) return rows_of_json(text);
  for (const char separator : {',', ';', '\t', '|'}) {
    if (auto rows = rows_of_sheet(read_csv(text, separator))) return std::move(*rows);
  }
  fail(Code::kInvalidArgument,
       "it has neither one JSON object a line, nor a header with the columns {}; `warptune export` writes both",
       fmt::join(kNeededColumns, ", "));
}

}  // namespace warptune::cli
