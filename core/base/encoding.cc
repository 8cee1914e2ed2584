#include "core/base/encoding.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/base/fail.h"

namespace warptune {
namespace {

constexpr char32_t kReplacementCharacter = 0xFFFD;

/// The least code point that takes 1, 2, 3 and 4 bytes in UTF-8.
constexpr std::array<char32_t, 4> kLeastCodePoint = {0, 0x80, 0x800, 0x10000};

constexpr std::u16string_view kWindows1252From0x80 = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";

constexpr auto kPlainPunctuation = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"\u00A0", " "},  // Spaces: non-breaking, figure, thin, narrow, ideographic.
    {"\u2007", " "},
    {"\u2009", " "},
    {"\u202F", " "},
    {"\u3000", " "},
    {"\u200B", ""},  // A zero-width space, and the BOM that joining two files leaves in the middle.
    {"\uFEFF", ""},
    {"‘", "'"},
    {"’", "'"},
    {"“", "\""},
    {"”", "\""},
    {"„", "\""},
    {"–", "-"},
    {"−", "-"},
});

bool is_surrogate(char32_t code) { return code >= 0xD800 && code < 0xE000; }

void append_utf8(char32_t code, std::string& text) {
  int following = 3;
  while (code < kLeastCodePoint[following]) --following;
  const unsigned lead = following == 0 ? 0 : 0xFF80U >> following;
  text += static_cast<char>(lead | code >> (6 * following));
  while (following-- > 0) text += static_cast<char>(0x80 | (code >> (6 * following) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) fail(Code::kInvalidArgument, "this UTF-16 text is cut short; save it again as UTF-8");
  const auto unit = [&](size_t at) -> char32_t {
    if (at >= bytes.size()) return 0;
    return static_cast<unsigned char>(bytes[big_endian ? at : at + 1]) << 8 |
           static_cast<unsigned char>(bytes[big_endian ? at + 1 : at]);
  };
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(is_surrogate(code) ? kReplacementCharacter : code, text);
  }
  return text;
}

std::string from_windows_1252(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    append_utf8(byte >= 0x80 && byte < 0xA0 ? kWindows1252From0x80[byte - 0x80] : byte, text);
  }
  return text;
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const auto lead = static_cast<unsigned char>(bytes[at++]);
    const int length = std::countl_one(lead);
    if (length == 0) continue;
    if (length == 1 || length > 4 || at + length - 1 > bytes.size()) return false;
    char32_t code = lead & (0x7FU >> length);
    for (int i = 1; i < length; ++i, ++at) {
      if ((bytes[at] & 0xC0) != 0x80) return false;
      code = code << 6 | (bytes[at] & 0x3F);
    }
    if (code < kLeastCodePoint[length - 1] || code > 0x10FFFF || is_surrogate(code)) return false;
  }
  return true;
}

std::string to_utf8(std::string_view bytes) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    text = from_utf16(bytes.substr(2), bytes[0] == '\xFE');
  } else {
    if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
    text = is_utf8(bytes) ? std::string(bytes) : from_windows_1252(bytes);
  }
  if (text.find('\0') != std::string::npos) {
    fail(Code::kInvalidArgument, "this is not plain text in an encoding that can be told; save it as UTF-8");
  }
  return text;
}

std::string plain_punctuation(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto starts_text = [&](const auto& entry) { return text.starts_with(entry.first); };
    const bool is_ascii = static_cast<unsigned char>(text[0]) < 0x80;
    const auto* entry = is_ascii ? kPlainPunctuation.end() : std::ranges::find_if(kPlainPunctuation, starts_text);
    const bool found = entry != kPlainPunctuation.end();
    plain += found ? entry->second : text.substr(0, 1);
    text.remove_prefix(found ? entry->first.size() : 1);
  }
  return plain;
}

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
  rest.remove_prefix(line.size());
  rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
  return line;
}

}  // namespace warptune
