#include "client/cli/workloads/table_reader.h"

#include <algorithm>
#include <unordered_set>

#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune::workloads {
namespace {

/// "Batch Size (images)" gives "batchsize".
std::string column_key(std::string_view title) {
  std::string key = lower_case(title.substr(0, title.find_first_of("([", 1)));
  std::erase_if(key, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  return key;
}

}  // namespace

Header::Header(const SheetRow& row) : titles_(row.cells) {
  for (const std::string& title : titles_) keys_.push_back(column_key(title));
}

bool Header::has(ColumnNames names) const {
  return std::ranges::any_of(names, [&](std::string_view name) { return std::ranges::count(keys_, column_key(name)); });
}

std::optional<size_t> Header::find(ColumnNames names) {
  for (const std::string_view name : names) {
    const std::string key = column_key(name);
    const auto found = std::ranges::find(keys_, key);
    if (found == keys_.end()) continue;
    if (std::ranges::count(keys_, key) > 1) fail(Code::kInvalidArgument, "two columns are called {}; keep one", name);
    return *read_.insert(found - keys_.begin()).first;
  }
  return std::nullopt;
}

std::vector<std::string> Header::unread() const {
  std::vector<std::string> titles;
  for (size_t column = 0; column < titles_.size(); ++column) {
    if (!read_.contains(column) && !keys_[column].empty()) titles.push_back(titles_[column]);
  }
  return titles;
}

TableReader::TableReader(const SheetRow& header, std::span<const SheetRow> rows, char separator)
    : header_(header), rows_(rows), separator_(separator), numbers_(separator) {
  // Other columns may hold fractions, and a time of 4.096 says nothing about thousands.
  for (size_t column = 0; column < header.cells.size(); ++column) {
    if (!is_one_of(column_key(header.cells[column]), {"m", "n", "k", "c", "h", "w", "count", "calls"})) continue;
    for (const SheetRow& row : rows_) {
      if (column < row.cells.size()) numbers_.observe(row.cells[column]);
    }
  }
}

void TableReader::read_rows(Collector& out, const std::function<void()>& read) {
  for (const SheetRow& row : rows_) {
    row_ = &row;
    out.record(row.line, [&] {
      if (!row.mistake.empty()) fail(Code::kInvalidArgument, "{}", row.mistake);
      check_not_a_total();
      check_width();
      read();
    });
  }
}

size_t TableReader::count_distinct(ColumnNames columns) const {
  std::vector<size_t> positions;
  for (size_t column = 0; column < header_.titles().size(); ++column) {
    if (is_one_of(column_key(header_.titles()[column]), columns)) positions.push_back(column);
  }
  std::unordered_set<std::string> distinct;
  for (const SheetRow& row : rows_) {
    std::string key;
    for (const size_t column : positions)
      key += (column < row.cells.size() && is_digits(row.cells[column]) ? row.cells[column] : "") + ',';
    distinct.insert(std::move(key));
  }
  return distinct.size();
}

void TableReader::check_not_a_total() const {
  const std::string& label = *std::ranges::find_if_not(row_->cells, &std::string::empty);
  if (is_one_of(column_key(label), {"total", "totals", "subtotal", "grandtotal", "sum", "average"})) {
    fail(Code::kInvalidArgument, "a row labelled '{}' sums up others; relabel it if it is a problem", label);
  }
}

/// Cells that have slipped into other columns would be read as other sizes.
void TableReader::check_width() const {
  const size_t cells = row_->cells.size(), columns = header_.titles().size();
  if (cells > columns || (separator_ == ' ' && cells < columns)) {
    fail(Code::kInvalidArgument, "the row has {} cells and the header {}; {}", cells, columns,
         cells > columns ? "name every column, and remove thousands separators or put such numbers in quotes"
                         : "fill in every cell, or separate them by commas");
  }
  for (size_t column = 1; column < cells && separator_ == ','; ++column) {
    const std::string &before = row_->cells[column - 1], &cell = row_->cells[column];
    if (is_digits(before) && before.size() <= 3 && before[0] != '0' && is_digits(cell) && cell.size() == 3 &&
        cell[0] == '0') {
      fail(Code::kInvalidArgument, "{},{} seems to be one number; remove the comma, or put it in quotes", before, cell);
    }
  }
}

std::optional<std::string> TableReader::find(ColumnNames names) {
  const std::optional<size_t> column = header_.find(names);
  if (!column || *column >= row_->cells.size() || row_->cells[*column].empty()) return std::nullopt;
  return row_->cells[*column];
}

std::optional<int64_t> TableReader::find_number(ColumnNames names, int64_t limit) {
  const std::optional<std::string> cell = find(names);
  if (!cell) return std::nullopt;
  return numbers_.parse(*cell, *names.begin(), limit);
}

std::string TableReader::text(ColumnNames names) {
  const std::optional<std::string> cell = find(names);
  if (!cell) fail(Code::kInvalidArgument, "the row has no {}", *names.begin());
  return *cell;
}

int64_t TableReader::number(ColumnNames names) { return numbers_.parse(text(names), *names.begin(), kLargestExtent); }

std::vector<TableReader> find_tables(const Sheet& sheet, bool (*is_header)(const Header&)) {
  const auto starts_table = [&](const SheetRow& row) { return is_header(Header(row)); };
  std::vector<TableReader> tables;
  for (auto header = std::ranges::find_if(sheet.rows, starts_table); header != sheet.rows.end();) {
    const auto end = std::find_if(header + 1, sheet.rows.end(), starts_table);
    tables.emplace_back(*header, std::span(header + 1, end), sheet.separator);
    header = end;
  }
  return tables;
}

}  // namespace warptune::workloads
