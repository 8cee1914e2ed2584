// Lines, numbers and tables for people. All that the program prints passes through here, where control characters
// are escaped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/options.h"
#include "warptune/error.h"

namespace warptune::cli {

/// A line break within `line` is escaped too.
void print_line(std::string_view line);

/// Keeps line breaks and tabs, and adds none.
void print_text(std::string_view text);

/// These write to stderr, after all that is on stdout. Only a remark is always one line.
void print_remark(std::string_view line);
void print_remarks(std::string_view text);
void print_error(std::string_view message);

/// Throws kInternal unless all that was printed on stdout has been written.
void finish_output();

ExitStatus exit_status_of(Code code);

/// Formats a number with fewer decimals the larger it is, and an absent one as "-".
std::string figure(std::optional<double> value);

/// Formats a time in the local time zone, to the second.
std::string date_and_time(int64_t unix_ms);

/// Returns "1 problem" or "2 problems".
std::string counted(int64_t count, std::string_view noun);

/// Joins the words that are not empty.
std::string joined(const std::vector<std::string>& words, std::string_view separator = ", ");

enum Align { kLeft, kRight };

class TextTable {
 public:
  struct Column {
    std::string title;
    Align align = kRight;
  };

  explicit TextTable(std::vector<Column> columns);

  /// Takes one cell for each column.
  void add(std::vector<std::string> cells);

  /// Leaves out a column whose cells are all empty, and the titles if they all are.
  [[nodiscard]] std::string text() const;
  void print() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace warptune::cli
