// Which problems can learn from each other, and how far apart they are.
#pragma once

#include "core/problem/operation.h"

namespace warptune::server {

using Place = SizePoint;

/// The operation's own point, whose `kind` becomes a hash of all but the sizes: the operation, its types, layouts,
/// alignment and epilogue. Takes a built-in problem.
Place place_of(const v1::Problem& problem);

}  // namespace warptune::server
