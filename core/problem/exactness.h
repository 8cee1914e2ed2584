// The problems whose integers no kernel would compute exactly.
#pragma once

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// Throws kInvalidArgument if a sum of i8 products can overflow its 32-bit accumulator, if arithmetic on literals and
/// coordinates can overflow 64 bits, or if a power of integers would be rounded where that shows. The parser does not
/// ask this, since stored results of such problems must still be listed.
void check_exact(const v1::Problem& problem);

}  // namespace warptune
