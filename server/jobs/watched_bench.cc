#include "server/jobs/watched_bench.h"

#include "kernels/catalog/catalog.h"

namespace warptune::server {

WatchedBench::WatchedBench(tuner::Bench& inner, const v1::Problem& problem, std::span<const v1::Trial> earlier,
                           Report report)
    : BenchProxy(inner), problem_(problem), report_(std::move(report)) {
  for (const v1::Trial& trial : earlier) {
    if (trial.finalist() && trial.has_failure() && trial.revision() == kernels::revision_of(problem, trial.candidate()))
      failed_finalists_[tuner::identity_of(trial.candidate())] = trial;
  }
}

tuner::BenchCandidates WatchedBench::open(const v1::Problem& problem) {
  is_open_ = problem.text() == problem_.text();
  return BenchProxy::open(problem);
}

void WatchedBench::before_running(const tuner::CompiledCandidate& compiled) {
  const auto found = failed_finalists_.find(tuner::identity_of(compiled.candidate));
  if (is_open_ && found != failed_finalists_.end())
    throw tuner::CandidateFailure(found->second.failure().kind(), found->second.failure().reason());
}

double WatchedBench::sample(const tuner::CompiledCandidate& compiled) {
  if (!is_open_) return BenchProxy::sample(compiled);
  const bool is_first = timed_.insert(tuner::identity_of(compiled.candidate)).second;
  try {
    return BenchProxy::sample(compiled);
  } catch (const tuner::CandidateFailure& failure) {
    if (!is_first) report_(failed_trial(compiled, failure));
    throw;
  }
}

std::optional<double> WatchedBench::sample_chained(const tuner::CompiledCandidate& compiled) {
  try {
    return BenchProxy::sample_chained(compiled);
  } catch (const tuner::CandidateFailure& failure) {
    if (is_open_) report_(failed_trial(compiled, failure));
    throw;
  }
}

int WatchedBench::audit(const tuner::CompiledCandidate& compiled, const tuner::AuditRequest& request) {
  try {
    return BenchProxy::audit(compiled, request);
  } catch (const tuner::CandidateFailure& failure) {
    v1::Trial& trial = failed_finalists_[tuner::identity_of(compiled.candidate)] = failed_trial(compiled, failure);
    trial.set_finalist(true);
    report_(trial);
    throw;
  }
}

void WatchedBench::mark_finalists(std::vector<v1::Trial>& trials) const {
  for (v1::Trial& trial : trials) {
    if (failed_finalists_.contains(tuner::identity_of(trial.candidate()))) trial.set_finalist(true);
  }
}

v1::Trial WatchedBench::failed_trial(const tuner::CompiledCandidate& compiled,
                                     const tuner::CandidateFailure& failure) const {
  v1::Trial trial;
  *trial.mutable_candidate() = compiled.candidate;
  trial.set_revision(kernels::revision_of(problem_, compiled.candidate));
  trial.set_launch_digest(kernels::digest_of(compiled.launch));
  trial.mutable_failure()->set_kind(failure.kind());
  trial.mutable_failure()->set_reason(failure.what());
  return trial;
}

}  // namespace warptune::server
