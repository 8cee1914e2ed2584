// The rows of a sheet under a header, whose cells are found by the names of their columns.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/workloads/blas.h"
#include "client/cli/workloads/cell_numbers.h"
#include "core/csv/reader.h"

namespace warptune::workloads {

/// The names that one column goes by, the usual one first. Only a name's letters and digits count, in any case.
using ColumnNames = std::initializer_list<std::string_view>;

class Header {
 public:
  explicit Header(const SheetRow& row);

  [[nodiscard]] bool has(ColumnNames names) const;

  /// Throws kInvalidArgument if two columns have the name.
  std::optional<size_t> find(ColumnNames names);

  [[nodiscard]] const std::vector<std::string>& titles() const { return titles_; }

  /// Returns the titles of the columns that `find` has never returned.
  [[nodiscard]] std::vector<std::string> unread() const;

 private:
  std::vector<std::string> titles_;
  std::vector<std::string> keys_;
  std::set<size_t> read_;
};

/// Reads a table one row at a time. Its methods throw kInvalidArgument.
class TableReader {
 public:
  TableReader(const SheetRow& header, std::span<const SheetRow> rows, char separator);

  /// Calls `read` with each row selected in turn, as a record of `out`.
  void read_rows(Collector& out, const std::function<void()>& read);

  /// Counts the distinct combinations of whole numbers in these columns.
  [[nodiscard]] size_t count_distinct(ColumnNames columns) const;

  Header& header() { return header_; }

  /// These return nothing if there is no such column, or if the current row's cell is empty.
  std::optional<std::string> find(ColumnNames names);
  std::optional<int64_t> find_number(ColumnNames names, int64_t limit = kLargestExtent);

  std::string text(ColumnNames names);
  int64_t number(ColumnNames names);

 private:
  void check_not_a_total() const;
  void check_width() const;

  Header header_;
  std::span<const SheetRow> rows_;
  char separator_;
  CellNumbers numbers_;
  const SheetRow* row_ = nullptr;
};

/// Each row that `is_header` starts a table, which the next one ends. Rows above the first are titles.
std::vector<TableReader> find_tables(const Sheet& sheet, bool (*is_header)(const Header&));

}  // namespace warptune::workloads
