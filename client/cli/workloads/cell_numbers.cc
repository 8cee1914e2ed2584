#include "client/cli/workloads/cell_numbers.h"

#include <optional>
#include <vector>

#include "client/cli/workloads/text.h"
#include "core/base/encoding.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/csv/decimal.h"
#include "core/problem/commas.h"
#include "core/problem/fields.h"
#include "core/problem/words.h"

namespace warptune::workloads {
namespace {

/// Removes a plus sign, and the marks that keep a spreadsheet from reformatting a number, as in ="4096" and '4096.
std::string_view bare_number(std::string_view cell) {
  if (cell.size() > 3 && cell.starts_with("=\"") && cell.ends_with('"')) return cell.substr(2, cell.size() - 3);
  return cell.substr(cell.starts_with('\'') || cell.starts_with('+') ? 1 : 0);
}

/// The digits of a whole number, if that is what `text` is with this decimal mark.
std::optional<std::string> whole_digits(std::string_view text, char decimal_mark) {
  if (const size_t mark = text.find(decimal_mark); mark != std::string_view::npos) {
    if (text.find_first_not_of('0', mark + 1) != std::string_view::npos) return std::nullopt;
    text = text.substr(0, mark);
  }
  const std::vector<std::string> groups = split_list(text, ",.' _");
  std::string digits;
  for (const std::string& group : groups) {
    // Two digits are a group in India, but 1,16,128 is more likely a list.
    const bool fits = &group == &groups.front() ? groups.size() == 1 || (group.size() <= 3 && !group.starts_with('0'))
                                                : group.size() == 3;
    if (!is_digits(group) || !fits) return std::nullopt;
    digits += group;
  }
  return digits.empty() ? std::nullopt : std::optional(digits);
}

/// The digits of 4.096E+03. A spreadsheet shows 4096 as 4.10E+03 too, so every digit must be there.
std::optional<std::string> scientific_digits(std::string_view text, std::string_view what) {
  const std::vector<std::string> parts = split_list(text, "eE");
  if (parts.size() != 2) return std::nullopt;
  const std::string_view power = bare_number(parts[1]);
  std::string digits = parts[0];
  if (digits.find_first_of(".,") == 1) digits.erase(1, 1);
  const bool has_one_whole_digit = digits.size() == 1 || digits.size() < parts[0].size();
  if (!is_digits(digits) || !has_one_whole_digit || !is_digits(power) || power.size() > 3) return std::nullopt;
  const size_t length = std::stoul(std::string(power)) + 1;
  if (digits.size() < length) {
    fail(Code::kInvalidArgument, "{} is {}, which may have been rounded; save the column as plain numbers", what, text);
  }
  if (digits.find_first_not_of('0', length) != std::string::npos) return std::nullopt;
  return digits.substr(0, length);
}

}  // namespace

void CellNumbers::observe(std::string_view cell) {
  if (cell.find_first_of(".,") == std::string_view::npos || is_usual_sweep(cell)) return;
  const bool fits_decimal_dot = whole_digits(bare_number(cell), '.').has_value();
  const bool fits_decimal_comma = whole_digits(bare_number(cell), ',').has_value();
  comma_groups_ |= fits_decimal_dot && !fits_decimal_comma;
  dot_groups_ |= fits_decimal_comma && !fits_decimal_dot;
}

int64_t CellNumbers::parse(std::string_view cell, std::string_view what, int64_t limit) const {
  const std::string_view text = bare_number(cell);
  if (is_digits(text)) return parse_count(text, what, limit);
  if (!comma_groups_ && is_usual_sweep(text)) {
    fail(Code::kInvalidArgument, "{} is {}, which could be one number or a list; write digits only, and a row for each",
         what, cell);
  }
  const std::optional<std::string> with_dot = whole_digits(text, '.'), with_comma = whole_digits(text, ',');
  if (!with_dot && !with_comma) {
    return parse_count(scientific_digits(text, what).value_or(std::string(cell)), what, limit);
  }
  if (with_dot && with_comma && with_dot != with_comma) {
    if (separator_ == ',' && !dot_groups_ && contains(text, ",")) return parse_count(*with_dot, what, limit);
    if (comma_groups_ == dot_groups_) {
      fail(Code::kInvalidArgument, "{} is {}, which could be {} or {}; write digits only", what, cell, *with_dot,
           *with_comma);
    }
    return parse_count(comma_groups_ ? *with_dot : *with_comma, what, limit);
  }
  return parse_count(with_dot ? *with_dot : *with_comma, what, limit);
}

double CellNumbers::parse_real(std::string_view cell, std::string_view what) const {
  std::string text(trimmed(half_width(plain_punctuation(cell))));
  std::erase_if(text, [](char c) { return c == ' ' || c == '\''; });
  const size_t comma = text.rfind(','), point = text.rfind('.');
  if (comma != std::string::npos) {
    const bool may_group = comma + 4 == text.size() && comma <= 3 && text[0] != '0';
    if (point == std::string::npos && may_group && separator_ != ';')
      fail(Code::kInvalidArgument, "{} is '{}', which can be read in two ways; write it with a point", what, cell);
    std::erase(text, point != std::string::npos && point > comma ? ',' : '.');
  }
  const std::optional<double> number = text.empty() ? 0.0 : parse_decimal(text);
  if (!number) fail(Code::kInvalidArgument, "{} is '{}', which is no number", what, cell);
  return *number;
}

}  // namespace warptune::workloads
