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

void WatchedBench::before_running(const tuner::Runnable& runnable) {
  const auto found = failed_finalists_.find(tuner::identity_of(runnable.candidate));
  if (is_open_ && found != failed_finalists_.end())
    throw tuner::CandidateFailure(found->second.failure().kind(), found->second.failure().reason());
}

double WatchedBench::sample(const tuner::Runnable& runnable) {
  if (!is_open_) return BenchProxy::sample(runnable);
  const bool is_first = timed_.insert(tuner::identity_of(runnable.candidate)).second;
  try {
    return BenchProxy::sample(runnable);
  } catch (const tuner::CandidateFailure& failure) {
    if (!is_first) report_(failed_trial(runnable, failure));
    throw;
  }
}

int WatchedBench::audit(const tuner::Runnable& runnable, const tuner::AuditRequest& request) {
  try {
    return BenchProxy::audit(runnable, request);
  } catch (const tuner::CandidateFailure& failure) {
    v1::Trial& trial = failed_finalists_[tuner::identity_of(runnable.candidate)] = failed_trial(runnable, failure);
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

v1::Trial WatchedBench::failed_trial(const tuner::Runnable& runnable, const tuner::CandidateFailure& failure) const {
  v1::Trial trial;
  *trial.mutable_candidate() = runnable.candidate;
  trial.set_revision(kernels::revision_of(problem_, runnable.candidate));
  trial.set_launch_digest(kernels::digest_of(runnable.launch));
  trial.mutable_failure()->set_kind(failure.kind());
  trial.mutable_failure()->set_reason(failure.what());
  return trial;
}

}  // namespace warptune::server
