// The line of a user's own kernel: `custom kernel=NAME n=1000000`.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace warptune {

/// The KEY=VALUE items of a configuration, in order. A comma inside brackets belongs to its value.
/// Throws kInvalidArgument.
std::vector<std::pair<std::string, std::string>> split_config(std::string_view config);

}  // namespace warptune
