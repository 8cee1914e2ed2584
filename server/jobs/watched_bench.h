// Keeps the failures that come after a candidate has passed its first check.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "server/base/bench_proxy.h"

namespace warptune::server {

/// A search reports a trial once, when it has been checked and first timed. This reports the failures of later timings
/// and of audits as they happen. A rare fault may not show twice, so it also upholds those of earlier searches.
class WatchedBench final : public BenchProxy {
 public:
  using Report = std::function<void(const v1::Trial&)>;

  /// The failed finalists among `earlier` fail again without being run. The references must outlive it.
  WatchedBench(tuner::Bench& inner, const v1::Problem& problem, std::span<const v1::Trial> earlier, Report report);

  tuner::BenchCandidates open(const v1::Problem& problem) override;
  double sample(const tuner::CompiledCandidate& compiled) override;
  std::optional<double> sample_chained(const tuner::CompiledCandidate& compiled) override;
  int audit(const tuner::CompiledCandidate& compiled, const tuner::AuditRequest& request) override;

  /// Marks those that failed an audit, here or earlier, as finalists. That tells them from the ones that were outvoted.
  void mark_finalists(std::vector<v1::Trial>& trials) const;

 private:
  void before_running(const tuner::CompiledCandidate& compiled) override;
  [[nodiscard]] v1::Trial failed_trial(const tuner::CompiledCandidate& compiled,
                                       const tuner::CandidateFailure& failure) const;

  const v1::Problem& problem_;
  const Report report_;
  bool is_open_ = false;  ///< A search may open other problems on its way.
  std::set<std::string> timed_;
  std::map<std::string, v1::Trial> failed_finalists_;  ///< By identity.
};

}  // namespace warptune::server
