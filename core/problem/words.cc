#include "core/problem/words.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include "core/base/encoding.h"
#include "core/base/fail.h"

namespace warptune {
namespace {

constexpr size_t kMaxLineBytes = size_t{1} << 17;
constexpr std::string_view kBlanks = " \t\n\v\f\r";

bool separates_words(char c) { return kBlanks.find(c) != std::string_view::npos; }

/// Takes one word off the front of `rest`.
std::string take_word(std::string_view& rest) {
  std::string word;
  char quote = 0;
  for (; !rest.empty() && (quote != 0 || !separates_words(rest[0])); rest.remove_prefix(1)) {
    const char c = rest[0];
    if (static_cast<unsigned char>(c) < ' ' && !separates_words(c)) {
      fail(Code::kInvalidArgument, "the problem holds control character {}; remove it", static_cast<int>(c));
    }
    if (c == '\\' && rest.size() > 1 && (quote == 0 || (quote == '"' && (rest[1] == '"' || rest[1] == '\\')))) {
      rest.remove_prefix(1);
      word += rest[0];
    } else if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else {
      word += c;
    }
  }
  if (quote != 0) fail(Code::kInvalidArgument, "a quote is never closed; add the closing {}", quote);
  return word;
}

}  // namespace

std::vector<MarkedWord> split_marked_words(std::string_view line) {
  if (line.size() > kMaxLineBytes) {
    fail(Code::kInvalidArgument, "the problem is {} bytes long; shorten it to {}", line.size(), kMaxLineBytes);
  }
  if (!is_utf8(line)) fail(Code::kInvalidArgument, "the problem is not valid UTF-8; type it again in plain text");
  const std::string plain = plain_punctuation(line);
  std::vector<MarkedWord> words;
  for (std::string_view rest = plain; !rest.empty();) {
    if (separates_words(rest[0])) {
      rest.remove_prefix(1);
    } else if (rest[0] == '#') {
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    } else {
      const size_t typed_bytes = rest.size();
      std::string word = take_word(rest);
      const bool quoted = word.size() != typed_bytes - rest.size();
      words.push_back({std::move(word), quoted});
    }
  }
  return words;
}

std::vector<std::string> split_words(std::string_view line) {
  std::vector<std::string> words;
  for (MarkedWord& word : split_marked_words(line)) words.push_back(std::move(word.text));
  return words;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) lines.push_back(take_line(text));
  return lines;
}

std::string quoted_word(std::string_view text) {
  if (!text.empty() && text.find_first_of(" \t\"'\\#,") == std::string_view::npos) return std::string(text);
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c;
  }
  return quoted + '"';
}

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  if (text.empty()) return {};
  std::vector<std::string> pieces = absl::StrSplit(absl::string_view(text.data(), text.size()),
                                                   absl::ByAnyChar({separators.data(), separators.size()}));
  for (std::string& piece : pieces) absl::StripAsciiWhitespace(&piece);
  return pieces;
}

}  // namespace warptune
