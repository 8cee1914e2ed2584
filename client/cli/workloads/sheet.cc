#include "client/cli/workloads/sheet.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "client/cli/workloads/text.h"
#include "core/base/fail.h"

namespace warptune::workloads {
namespace {

constexpr size_t kMostCells = size_t{1} << 24;

class SheetScanner {
 public:
  SheetScanner(std::string_view text, char separator)
      : rest_(text),
        ends_(separator == ' ' ? " \t\r\n" : std::string{separator, '\r', '\n'}),
        padding_(separator == '\t' ? " " : " \t") {}

  [[nodiscard]] bool done() const { return rest_.empty(); }

  SheetRow take_row() {
    SheetRow row{line_, {}};
    const char* start = rest_.data();
    // A bare # may be the name of a column.
    if (rest_.starts_with("# ")) {
      rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
    while (!done() && rest_[0] != '\r' && rest_[0] != '\n') {
      if (!row.cells.empty()) rest_.remove_prefix(1);
      if (++cells_ > kMostCells)
        fail(Code::kInvalidArgument, "the table has more than {} cells; split the file", kMostCells);
      row.cells.push_back(take_cell());
    }
    rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<size_t>(rest_.size(), 1));
    const std::string_view taken(start, rest_.data() - start);
    for (size_t at = 0; at < taken.size(); ++at) {
      if (taken[at] == '\n' || (taken[at] == '\r' && taken.substr(at + 1, 1) != "\n")) ++line_;
    }
    while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
    return row;
  }

 private:
  std::string take_cell() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(padding_), rest_.size()));
    if (const std::optional<std::string> cell = take_quoted_cell()) return std::string(trimmed(*cell));
    const std::string_view cell = rest_.substr(0, rest_.find_first_of(ends_));
    rest_.remove_prefix(cell.size());
    return std::string(trimmed(cell));
  }

  std::optional<std::string> take_quoted_cell() {
    if (!rest_.starts_with('"')) return std::nullopt;
    std::string cell;
    for (size_t at = 1; at < rest_.size(); ++at) {
      const bool after_quote = rest_[at] == '"';
      if (after_quote) ++at;
      if (!after_quote || rest_.substr(at, 1) == "\"") {
        cell += rest_[at];
        continue;
      }
      const size_t end = std::min(rest_.find_first_of(ends_, at), rest_.size());
      if (!trimmed(rest_.substr(at, end - at)).empty()) break;
      rest_.remove_prefix(end);
      return cell;
    }
    return std::nullopt;
  }

  std::string_view rest_;
  std::string ends_;
  std::string_view padding_;
  size_t line_ = 1;
  size_t cells_ = 0;
};

bool is_rule(const std::string& cell) { return cell.find_first_not_of("-=+:| ") == std::string::npos; }

}  // namespace

Sheet split_sheet(std::string_view text, char separator) {
  Sheet sheet{separator, {}};
  for (SheetScanner scanner(text, separator); !scanner.done();) {
    SheetRow row = scanner.take_row();
    if (!std::ranges::all_of(row.cells, is_rule)) sheet.rows.push_back(std::move(row));
  }
  return sheet;
}

}  // namespace warptune::workloads
