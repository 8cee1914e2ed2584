#pragma once

#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::server {

/// Throws kInvalidArgument for a configuration of cuBLASLt or cuDNN that the library cannot have. Whether it offers one
/// that passes for this very problem, only a GPU can tell.
void check_library_limits(const v1::Problem& problem, const v1::Candidate& candidate);

}  // namespace warptune::server
