#include "client/cli/workloads/text.h"

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/csv/decimal.h"

namespace warptune::workloads {

void check_line_count(std::string_view text) {
  constexpr std::ptrdiff_t kMostLines = 1 << 22;
  if (std::ssize(text) > kMostLines &&
      std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')) > kMostLines)
    fail(Code::kInvalidArgument, "there are more than {} lines; split the file", kMostLines);
}

bool is_blank_or_comment(std::string_view line) { return trimmed(line).empty() || trimmed(line).starts_with('#'); }

std::vector<std::string_view> split_at_blanks(std::string_view line) {
  std::vector<std::string_view> words;
  for (line = trimmed(line); !line.empty(); line = trimmed(line.substr(words.back().size()))) {
    words.push_back(line.substr(0, line.find_first_of(" \t\n\v\f\r\x1A")));
  }
  return words;
}

bool factor_equals(const std::string& text, double value, std::string_view what) {
  const std::optional<double> number = parse_decimal(text);
  if (!number) fail(Code::kInvalidArgument, "{} is '{}', which is no number", what, text);
  return *number == value;
}

}  // namespace warptune::workloads
