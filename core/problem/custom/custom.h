// The line of a user's own kernel: `custom kernel=NAME n=1000000`.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// From the words after the operation's. The problem has no tensors until it is bound to its definition.
v1::Problem read_custom(std::span<const std::string> words);

/// normalize() for a custom problem. It keeps the definition and the revision, and drops what the server sets.
v1::Problem normalize_custom(const v1::Problem& problem);

/// The KEY=VALUE items of a configuration, in order. A comma inside brackets belongs to its value.
/// Throws kInvalidArgument.
std::vector<std::pair<std::string, std::string>> split_config(std::string_view config);

}  // namespace warptune
