// Lets short, urgent work use a GPU in the middle of a search.
#pragma once

#include <functional>
#include <optional>

#include "server/base/bench_proxy.h"

namespace warptune::server {

/// Offers the bench to others between any two measurements. If they took it, it opens the search's problem again.
class YieldingBench final : public BenchProxy {
 public:
  /// `yield` returns whether it has used `inner`.
  YieldingBench(tuner::Bench& inner, std::function<bool()> yield) : BenchProxy(inner), yield_(std::move(yield)) {}

  tuner::BenchCandidates open(const v1::Problem& problem) override;
  void adopt(const tuner::CompiledCandidate& compiled) override;

 private:
  void before_running(const tuner::CompiledCandidate& compiled) override;

  const std::function<bool()> yield_;
  v1::Problem problem_;
  std::optional<tuner::CompiledCandidate> adopted_;
};

}  // namespace warptune::server
