#include "client/cli/output.h"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

#include "core/base/descriptor.h"
#include "core/base/fail.h"
#include "core/base/printable.h"

namespace warptune::cli {
namespace {

/// Counts UTF-8 code points.
size_t display_width(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

/// The errno of a write to stdout that failed.
int stdout_error = 0;

void check_stdout() {
  if (stdout_error != 0) fail(Code::kInternal, "cannot write the output: {}", error_text(stdout_error));
}

void write_to_stdout(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) == EOF) stdout_error = errno;
  check_stdout();
}

}  // namespace

void print_line(std::string_view line) { write_to_stdout(printable(line) + '\n'); }

void print_text(std::string_view text) { write_to_stdout(printable_lines(text)); }

void print_remark(std::string_view line) { print_remarks(printable(line) + '\n'); }

void print_remarks(std::string_view text) {
  if (std::fflush(stdout) != 0) stdout_error = errno;
  std::fputs(printable_lines(text).c_str(), stderr);
}

void print_error(std::string_view message) { print_remarks(fmt::format("warptune: {}\n", message)); }

void finish_output() {
  if (std::fflush(stdout) != 0) stdout_error = errno;
  check_stdout();
}

ExitStatus exit_status_of(Code code) {
  return code == Code::kInvalidArgument || code == Code::kNotFound || code == Code::kAlreadyExists ? kBadInput
                                                                                                   : kFailed;
}

std::string figure(std::optional<double> value) {
  if (!value) return "-";
  return fmt::format("{:.{}f}", *value, *value >= 1000 ? 0 : *value >= 100 ? 1 : 2);
}

std::string date_and_time(int64_t unix_ms) { return fmt::format("{:%F %T}", fmt::localtime(unix_ms / 1000)); }

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string joined(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty() && !word.empty()) text += separator;
    text += word;
  }
  return text;
}

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (Column& column : columns_) column.title = printable(column.title);
}

void TextTable::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string TextTable::text() const {
  std::vector<size_t> widths(columns_.size());
  std::vector<std::string> titles;
  for (size_t i = 0; i < columns_.size(); ++i) {
    for (const auto& row : rows_) widths[i] = std::max(widths[i], display_width(row.at(i)));
    if (widths[i] > 0) widths[i] = std::max(widths[i], display_width(columns_[i].title));
    titles.push_back(columns_[i].title);
  }
  const auto line_of = [&](const std::vector<std::string>& cells) {
    std::string line;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - display_width(cells[i]), ' ');
      line += (columns_[i].align == kLeft ? cells[i] + padding : padding + cells[i]) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    return line.empty() ? line : line + "\n";
  };
  std::string text = line_of(titles);
  for (const auto& row : rows_) text += line_of(row);
  return text;
}

void TextTable::print() const { print_text(text()); }

}  // namespace warptune::cli
