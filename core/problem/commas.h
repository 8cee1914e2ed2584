// Commas between digits, which list values in a sweep but group thousands elsewhere. docs/problems.md has the rule.
#pragma once

#include <string_view>

namespace warptune {

/// Whether `text` is numbers that people sweep: powers of two, or three or more multiples of 8 or of 10 (and perhaps
/// 1), that only rise or only fall. So 64,128 and 100,200,300 are, and 14,336 and 16,777,216 are not.
bool is_usual_sweep(std::string_view text);

/// Throws kInvalidArgument if a comma in the sweep `key`=`value` may group thousands.
void refuse_grouped_digits(std::string_view key, std::string_view value);

}  // namespace warptune
