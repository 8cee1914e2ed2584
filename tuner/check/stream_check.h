// Host code could do its work on another stream than it is given, where no timer would see it.
#pragma once

#include "tuner/bench/open_problem.h"

namespace warptune::tuner {

/// Throws a CandidateFailure unless all the candidate's work is queued on its stream, or forks from it and joins it.
void check_stays_in_stream(GpuContext& gpu, OpenProblem& problem, const Runnable& candidate);

}  // namespace warptune::tuner
