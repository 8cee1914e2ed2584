// A bench that stands in front of another.
#pragma once

#include "tuner/bench/bench.h"

namespace warptune::server {

/// Passes every call on. A subclass overrides those that it cares about.
class BenchProxy : public tuner::Bench {
 public:
  /// `inner` must outlive it.
  explicit BenchProxy(tuner::Bench& inner) : inner_(inner) {}

  [[nodiscard]] const v1::Device& device() const override { return inner_.device(); }
  tuner::BenchCandidates open(const v1::Problem& problem) override { return inner_.open(problem); }
  void check(const tuner::CompiledCandidate& compiled) override { ready_for(compiled).check(compiled); }
  double sample(const tuner::CompiledCandidate& compiled) override { return ready_for(compiled).sample(compiled); }
  std::optional<double> sample_chained(const tuner::CompiledCandidate& compiled) override {
    return ready_for(compiled).sample_chained(compiled);
  }
  double joules(const tuner::CompiledCandidate& compiled) override { return ready_for(compiled).joules(compiled); }
  void adopt(const tuner::CompiledCandidate& compiled) override { ready_for(compiled).adopt(compiled); }
  tuner::Vote vote(const tuner::CompiledCandidate& compiled) override { return ready_for(compiled).vote(compiled); }
  int audit(const tuner::CompiledCandidate& compiled, const tuner::AuditRequest& request) override {
    return ready_for(compiled).audit(compiled, request);
  }
  v1::Conditions conditions() override { return inner_.conditions(); }

 protected:
  /// Comes before each call that runs a candidate.
  virtual void before_running(const tuner::CompiledCandidate& /*compiled*/) {}

  tuner::Bench& inner() { return inner_; }

 private:
  tuner::Bench& ready_for(const tuner::CompiledCandidate& compiled) {
    before_running(compiled);
    return inner_;
  }

  tuner::Bench& inner_;
};

}  // namespace warptune::server
