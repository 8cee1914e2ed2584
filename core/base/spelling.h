// Words in what people type, and in the messages that answer them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warptune {

/// Changes ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

/// Removes white space from both ends.
std::string_view trimmed(std::string_view text);

std::string join(const std::vector<std::string>& words, std::string_view separator);

/// The remedy for a word that is not among `known`: "did you mean 'x'?" if one is close, else "use one of x, y".
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace warptune
