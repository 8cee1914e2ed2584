#include "core/base/encoding.h"

#include <absl/strings/str_replace.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/fail.h"

namespace warptune {

bool is_utf8(std::string_view bytes) {
  rapidjson::MemoryStream input(bytes.data(), bytes.size());
  for (unsigned code = 0; input.Tell() < bytes.size();) {
    if (!rapidjson::UTF8<>::Decode(input, &code)) return false;
  }
  return true;
}

std::string to_utf8(std::string_view bytes, std::string_view file_name) {
  // The stream looks for a byte-order mark only in four bytes or more.
  if (bytes == "\uFEFF" || bytes == "\xFF\xFE" || bytes == "\xFE\xFF") return "";
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(memory);
  rapidjson::StringBuffer output;
  bool is_valid = true;
  while (is_valid && input.Peek() != 0)
    is_valid = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, output);
  std::string text(output.GetString(), output.GetSize());
  // The stream stops early at a NUL, and pads half a UTF-16 character with zeros.
  if (!is_valid || input.Tell() < bytes.size() || (input.GetType() != rapidjson::kUTF8 && bytes.size() % 2 != 0)) {
    fail(Code::kInvalidArgument,
         "{}{}line {} is not UTF-8 or UTF-16 text, so the file may be binary or in a code page such as Windows-1252; "
         "save it as UTF-8 (in Excel, as CSV UTF-8)",
         file_name, file_name.empty() ? "" : ": ",
         1 + std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')));
  }
  return text;
}

// Unicode's own folding (NFKC) does not serve for the next two: it keeps curly quotes, and turns 10³ into 103.

std::string plain_punctuation(std::string_view text) {
  // The spaces are the no-break, figure, thin, narrow and ideographic ones. The characters that are dropped are the
  // zero-width space, and the byte-order mark that joining two files leaves in the middle.
  // clang-format off
  return absl::StrReplaceAll({text.data(), text.size()}, {
      {"\u00A0", " "}, {"\u2007", " "}, {"\u2009", " "}, {"\u202F", " "}, {"\u3000", " "},
      {"\u200B", ""}, {"\uFEFF", ""},
      {"‘", "'"}, {"’", "'"}, {"“", "\""}, {"”", "\""}, {"„", "\""},
      {"–", "-"}, {"−", "-"}});
  // clang-format on
}

std::string half_width(std::string_view text) {
  static const auto kAsciiByFullWidth = [] {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (char ascii = '!'; ascii <= '~'; ++ascii) {
      rapidjson::StringBuffer full_width;
      rapidjson::UTF8<>::Encode(full_width, U'！' + (ascii - '!'));
      pairs.emplace_back(full_width.GetString(), std::string(1, ascii));
    }
    return pairs;
  }();
  return absl::StrReplaceAll({text.data(), text.size()}, kAsciiByFullWidth);
}

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
  return line;
}

}  // namespace warptune
