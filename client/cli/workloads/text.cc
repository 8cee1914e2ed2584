#include "client/cli/workloads/text.h"

#include <charconv>

#include "core/base/fail.h"

namespace warptune::workloads {
namespace {

constexpr std::string_view kWhiteSpace = " \t\n\v\f\r\x1A";  // Old Windows programs end a file with Ctrl-Z.

}  // namespace

void check_line_count(std::string_view text) {
  constexpr std::ptrdiff_t kMostLines = 1 << 22;
  if (std::ssize(text) > kMostLines &&
      std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')) > kMostLines)
    fail(Code::kInvalidArgument, "there are more than {} lines; split the file", kMostLines);
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
}

bool is_blank_or_comment(std::string_view line) { return trimmed(line).empty() || trimmed(line).starts_with('#'); }

std::string narrowed(std::string_view utf8) {
  constexpr int kFirst = 0xFF01, kLast = 0xFF5E;
  std::string text;
  for (size_t at = 0; at < utf8.size(); ++at) {
    const bool is_near = utf8[at] == '\xEF' && at + 2 < utf8.size();
    const int code = is_near ? 0xF000 | (utf8[at + 1] & 0x3F) << 6 | (utf8[at + 2] & 0x3F) : 0;
    const bool is_wide = code >= kFirst && code <= kLast;
    text += is_wide ? static_cast<char>(code - kFirst + '!') : utf8[at];
    if (is_wide) at += 2;
  }
  return text;
}

std::vector<std::string_view> split_at_blanks(std::string_view line) {
  std::vector<std::string_view> words;
  for (line = trimmed(line); !line.empty(); line = trimmed(line.substr(words.back().size()))) {
    words.push_back(line.substr(0, line.find_first_of(kWhiteSpace)));
  }
  return words;
}

bool factor_equals(std::string text, double value, std::string_view what) {
  std::ranges::replace(text, ',', '.');
  double number = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, number);
  if (error != std::errc() || end != last) fail(Code::kInvalidArgument, "{} is '{}', which is no number", what, text);
  return number == value;
}

}  // namespace warptune::workloads
