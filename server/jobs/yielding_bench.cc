#include "server/jobs/yielding_bench.h"

#include "core/base/fail.h"

namespace warptune::server {

tuner::BenchCandidates YieldingBench::open(const v1::Problem& problem) {
  yield_();
  problem_ = problem;
  adopted_.reset();
  return inner().open(problem);
}

void YieldingBench::adopt(const tuner::CompiledCandidate& compiled) {
  adopted_.reset();
  BenchProxy::adopt(compiled);
  adopted_ = compiled;
}

void YieldingBench::before_running(const tuner::CompiledCandidate& /*compiled*/) {
  if (!yield_()) return;
  inner().open(problem_);
  try {
    if (adopted_) inner().adopt(*adopted_);
  } catch (const tuner::CandidateFailure& failure) {  // The candidate at hand is not to blame.
    fail(Code::kFailedPrecondition, "the kernel that gave the expected outputs failed when it ran again: {}",
         failure.what());
  }
}

}  // namespace warptune::server
