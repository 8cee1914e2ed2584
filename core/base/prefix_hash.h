#pragma once

#include <string>
#include <string_view>

namespace warptune {

/// Equal to sha256(head + text). It remembers the hash's state along the texts that it has seen, so one that starts
/// like an earlier one costs a comparison, and only its end is hashed. Thread-safe.
std::string sha256_with_known_prefixes(std::string_view head, std::string_view text);

}  // namespace warptune
