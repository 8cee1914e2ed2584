#include "core/base/printable.h"

#include <fmt/core.h>
#include <openssl/asn1.h>

#include <algorithm>

namespace warptune {
namespace {

bool controls_terminal(unsigned long code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || code == 0x061C || code == 0x200E || code == 0x200F ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

std::string with_controls_escaped(std::string_view text, bool keeps_layout) {
  constexpr size_t kLongestCharacter = 4;
  std::string shown;
  while (!text.empty()) {
    if (keeps_layout && text.starts_with("\r\n")) text.remove_prefix(1);
    unsigned long code = 0;
    const int length = UTF8_getc(reinterpret_cast<const unsigned char*>(text.data()),
                                 static_cast<int>(std::min(text.size(), kLongestCharacter)), &code);
    if (length <= 0) {
      shown += "\\ufffd";
    } else if (controls_terminal(code) && !(keeps_layout && (code == '\n' || code == '\t'))) {
      shown += fmt::format("\\u{:04x}", code);
    } else {
      shown += text.substr(0, length);
    }
    text.remove_prefix(std::max(length, 1));
  }
  return shown;
}

}  // namespace

std::string printable(std::string_view text) { return with_controls_escaped(text, /*keeps_layout=*/false); }

std::string printable_lines(std::string_view text) { return with_controls_escaped(text, /*keeps_layout=*/true); }

}  // namespace warptune
