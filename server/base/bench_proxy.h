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
  void check(const tuner::Runnable& runnable) override { ready_for(runnable).check(runnable); }
  double sample(const tuner::Runnable& runnable) override { return ready_for(runnable).sample(runnable); }
  double joules(const tuner::Runnable& runnable) override { return ready_for(runnable).joules(runnable); }
  void adopt(const tuner::Runnable& runnable) override { ready_for(runnable).adopt(runnable); }
  tuner::Vote vote(const tuner::Runnable& runnable) override { return ready_for(runnable).vote(runnable); }
  int audit(const tuner::Runnable& runnable, const tuner::AuditRequest& request) override {
    return ready_for(runnable).audit(runnable, request);
  }
  v1::Conditions conditions() override { return inner_.conditions(); }

 protected:
  /// Comes before each call that runs a candidate.
  virtual void before_running(const tuner::Runnable& /*runnable*/) {}

  tuner::Bench& inner() { return inner_; }

 private:
  tuner::Bench& ready_for(const tuner::Runnable& runnable) {
    before_running(runnable);
    return inner_;
  }

  tuner::Bench& inner_;
};

}  // namespace warptune::server
