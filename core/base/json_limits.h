#pragma once

#include <string_view>

namespace warptune {

/// Call it before parsing: the JSON library copies and prints by recursion, and takes quadratic time to fill an object
/// that keeps its order. Throws kInvalidArgument for more than 64 levels, or 4096 members of an object.
void check_json_limits(std::string_view text);

}  // namespace warptune
