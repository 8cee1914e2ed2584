// Text as editors save it, turned into the plain UTF-8 that the parsers read.
#pragma once

#include <string>
#include <string_view>

namespace warptune {

bool is_utf8(std::string_view bytes);

/// Decodes UTF-8, UTF-16 or UTF-32, and drops any byte-order mark. Throws kInvalidArgument for anything else, since
/// the bytes of a code page such as Windows-1252 do not say which code page it is. The message starts with `file_name`.
std::string to_utf8(std::string_view bytes, std::string_view file_name = {});

/// Undoes what word processors and web pages do to a line: curly quotes, odd spaces, and dashes for minus signs.
std::string plain_punctuation(std::string_view text);

/// Turns the full-width letters, digits and signs of East Asian keyboards into ASCII.
std::string half_width(std::string_view text);

/// Takes one line, with its LF, CRLF or CR, off the front of `rest`.
std::string_view take_line(std::string_view& rest);

}  // namespace warptune
