#include "tuner/search/space_file/csv.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/fail.h"

namespace warptune::strategy {
namespace {

constexpr size_t kMostCsvBytes = size_t{256} << 20;
constexpr size_t kMostCsvCells = size_t{1} << 24;

/// zlib passes a file that is not compressed through as it is.
std::string unpacked(const std::filesystem::path& file) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rb"), gzclose);
  if (!stream)
    fail(Code::kInvalidArgument, "cannot read {}: {}", file.string(), std::generic_category().message(errno));
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  for (int count = 0; (count = gzread(stream.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.append(chunk.data(), count);
    if (bytes.size() > kMostCsvBytes) {
      fail(Code::kInvalidArgument, "{} holds more than {} MiB of text", file.string(), kMostCsvBytes >> 20);
    }
  }
  int status = Z_OK;
  const char* cause = gzerror(stream.get(), &status);  // It starts with the file's name.
  if (status != Z_OK) fail(Code::kInvalidArgument, "cannot read {}", cause);
  return bytes;
}

std::string text_of(const std::filesystem::path& file) {
  const std::string bytes = unpacked(file);
  try {
    return to_utf8(bytes);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", file.string(), error.what());
  }
}

std::vector<std::string> split_cells(std::string_view line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"' && !(quoted && line.substr(i).starts_with("\"\""))) {
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
      if (line[i] == '"') ++i;
    }
  }
  for (std::string& cell : cells) {
    cell.erase(cell.find_last_not_of(" \t") + 1);
    cell.erase(0, cell.find_first_not_of(" \t"));
  }
  return cells;
}

/// Zero unless the line is the header.
char separator_of(std::string_view line, std::string_view column) {
  for (const char separator : {',', ';', '\t'}) {
    if (std::ranges::count(split_cells(line, separator), column, lower_case) > 0) return separator;
  }
  return 0;
}

}  // namespace

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

Csv read_csv(const std::filesystem::path& file, std::string_view column) {
  const std::string text = text_of(file);
  const auto ends_cell = [](char c) { return c == ',' || c == ';' || c == '\t' || c == '\n' || c == '\r'; };
  if (std::cmp_greater(std::ranges::count_if(text, ends_cell), kMostCsvCells))
    fail(Code::kInvalidArgument, "{} has more than {} cells; record a smaller space", file.string(), kMostCsvCells);
  std::vector<CsvRow> rows;
  char separator = 0;
  std::string_view rest = text;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = take_line(rest);
    if (line.starts_with('#')) continue;
    if (separator == 0) separator = separator_of(line, column);
    if (separator == 0) continue;
    if (std::ranges::count(line, '"') % 2 != 0) {
      fail(Code::kInvalidArgument, "{}:{}: a quote is not closed", file.string(), number);
    }
    std::vector<std::string> cells = split_cells(line, separator);
    if (!std::ranges::all_of(cells, &std::string::empty)) rows.push_back({.line = number, .cells = std::move(cells)});
  }
  if (rows.empty()) {
    fail(Code::kInvalidArgument, "{} has no header with a column {}; it should be a CSV file, plain or gzipped",
         file.string(), column);
  }
  CsvRow header = std::move(rows.front());
  rows.erase(rows.begin());
  return {.separator = separator, .header = std::move(header), .rows = std::move(rows)};
}

}  // namespace warptune::strategy
