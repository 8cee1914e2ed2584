#pragma once

#include <vector>

#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::tuner {

/// What the installed libraries propose for a problem, on the GPU of the current context.
std::vector<v1::Candidate> library_candidates(const v1::Problem& problem, unsigned long long context_id);

}  // namespace warptune::tuner
