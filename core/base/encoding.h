// Text as editors save it, turned into the plain UTF-8 that the parsers read.
#pragma once

#include <string>
#include <string_view>

namespace warptune {

bool is_utf8(std::string_view bytes);

/// Reads UTF-8 with or without a BOM, UTF-16 with one, and failing those Windows-1252.
/// Throws kInvalidArgument for bytes that are not text.
std::string to_utf8(std::string_view bytes);

/// Undoes what word processors and web pages do to a line: curly quotes, odd spaces, and dashes for minus signs.
std::string plain_punctuation(std::string_view text);

/// Takes one line, with its LF, CRLF or CR, off the front of `rest`.
std::string_view take_line(std::string_view& rest);

}  // namespace warptune
