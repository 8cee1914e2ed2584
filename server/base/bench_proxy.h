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
  tuner::Offer open(const v1::Problem& problem) override { return inner_.open(problem); }
  void check(const tuner::Entrant& entrant) override { ready_for(entrant).check(entrant); }
  double sample(const tuner::Entrant& entrant) override { return ready_for(entrant).sample(entrant); }
  double joules(const tuner::Entrant& entrant) override { return ready_for(entrant).joules(entrant); }
  void adopt(const tuner::Entrant& entrant) override { ready_for(entrant).adopt(entrant); }
  tuner::Vote vote(const tuner::Entrant& entrant) override { return ready_for(entrant).vote(entrant); }
  int audit(const tuner::Entrant& entrant, const tuner::AuditRequest& request) override {
    return ready_for(entrant).audit(entrant, request);
  }
  v1::Conditions conditions() override { return inner_.conditions(); }

 protected:
  /// Comes before each call that runs a candidate.
  virtual void before_running(const tuner::Entrant& /*entrant*/) {}

  tuner::Bench& inner() { return inner_; }

 private:
  tuner::Bench& ready_for(const tuner::Entrant& entrant) {
    before_running(entrant);
    return inner_;
  }

  tuner::Bench& inner_;
};

}  // namespace warptune::server
