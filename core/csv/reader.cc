#include "core/csv/reader.h"

#include <csv.h>

#include <algorithm>
#include <utility>

#include "core/base/encoding.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"

namespace warptune {
namespace {

constexpr size_t kMostCells = size_t{1} << 24;

/// Gives libcsv one line at a time, since it counts no lines and cannot go back after a quote that is never closed.
class RowParser {
 public:
  RowParser(std::string_view text, char separator) : rest_(text), separator_(separator) {
    csv_init(&parser_, 0);
    csv_set_delim(&parser_, separator);
    csv_set_blk_size(&parser_, text.size() + 2);  // The buffer for a cell then never has to grow.
  }
  ~RowParser() { csv_free(&parser_); }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;

  [[nodiscard]] bool done() const { return rest_.empty(); }

  SheetRow take_row(std::string_view comment) {
    SheetRow row{.line = ++line_};
    const std::string_view first = take_line(rest_);
    if (first.starts_with(comment)) return row;
    if (!parse_row(first, '"')) {
      // A cell such as `"fast" path` only starts with a quote. Taking quotes as text is safe if no cell is quoted.
      parse_row(first, '\0');
      const auto is_quoted = [](const std::string& cell) { return cell.ends_with('"'); };
      if (std::ranges::count(first, '"') % 2 != 0 || std::ranges::any_of(cells_, is_quoted))
        row.mistake = "a quote is not closed at the end of its cell; remove it, or quote the whole cell and double it";
    }
    row.width = cells_.size();
    while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
    row.cells = std::exchange(cells_, {});
    return row;
  }

 private:
  /// Fills `cells_`, and takes further lines while a quote is open. If that fails, it takes none and returns false.
  bool parse_row(std::string_view first, char quote) {
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    csv_set_quote(&parser_, quote);
    cells_.clear();
    row_has_ended_ = false;
    std::string_view rest = rest_;
    size_t line = line_;
    for (bool is_valid = parse_line(first); !row_has_ended_; ++line) {
      if (!is_valid || rest.empty()) return false;
      is_valid = parse_line(take_line(rest));
    }
    rest_ = rest;
    line_ = line;
    return true;
  }

  bool parse_line(std::string_view line) {
    std::string text = std::string(line) + '\n';
    if (separator_ == ' ') std::ranges::replace(text, '\t', ' ');
    std::string_view rest = text;
    rest.remove_prefix(parse(rest, CSV_STRICT));
    // Strict mode also stops at a quote in the middle of a cell, as in 5" disk, which is harmless.
    while (rest.starts_with('"')) {
      parse(rest.substr(0, 1), 0);
      rest.remove_prefix(1 + parse(rest.substr(1), CSV_STRICT));
    }
    if (cell_count_ > kMostCells)
      fail(Code::kInvalidArgument, "the table has more than {} cells; split the file", kMostCells);
    return rest.empty();
  }

  /// Returns how many bytes libcsv accepted.
  size_t parse(std::string_view text, int options) {
    const auto on_cell = [](void* bytes, size_t size, void* data) {
      auto& self = *static_cast<RowParser*>(data);
      if ((bytes == nullptr && self.separator_ == ' ') || ++self.cell_count_ > kMostCells) return;
      self.cells_.emplace_back(trimmed({static_cast<const char*>(bytes), size}));
    };
    const auto on_row = [](int /*terminator*/, void* data) { static_cast<RowParser*>(data)->row_has_ended_ = true; };
    csv_set_opts(&parser_, options | CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
    return csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this);
  }

  csv_parser parser_{};
  std::string_view rest_;
  char separator_;
  size_t line_ = 0;
  size_t cell_count_ = 0;
  std::vector<std::string> cells_;
  bool row_has_ended_ = false;
};

bool is_rule(const std::string& cell) { return cell.find_first_not_of("-=+:| ") == std::string::npos; }

}  // namespace

Sheet read_csv(std::string_view text, char separator, std::string_view comment) {
  Sheet sheet{separator, {}};
  for (RowParser parser(text, separator); !parser.done();) {
    SheetRow row = parser.take_row(comment);
    if (!std::ranges::all_of(row.cells, is_rule)) sheet.rows.push_back(std::move(row));
  }
  return sheet;
}

}  // namespace warptune
