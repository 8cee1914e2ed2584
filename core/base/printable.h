// Text from files, databases and servers, made safe to show on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace warptune {

/// Writes each control character (C0, DEL, C1, and those that reorder or break lines) as \uXXXX, and each byte that is
/// not UTF-8 as \ufffd. Compact JSON keeps its meaning, since it has such characters only inside strings.
std::string printable(std::string_view text);

/// The same, but line breaks and tabs stay, and CRLF becomes LF.
std::string printable_lines(std::string_view text);

}  // namespace warptune
