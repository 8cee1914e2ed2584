// Checks launches of one problem, element by element, and that they write nothing else.
#pragma once

#include <array>

#include "client/launch/launcher.h"
#include "tuner/measure/reference.h"

namespace warptune::tuner {

class Checker {
 public:
  static int64_t bytes_for(const v1::Problem& problem);

  /// One set for each pattern. Where memory is short they may be the same, which is then refilled for every check.
  Checker(Workshop& workshop, const v1::Problem& problem, TensorSet& for_integers, TensorSet& for_normal,
          Tolerance tolerance);

  /// Throws a CandidateFailure of KIND_WRONG. `scratch` holds the launch's and kGuardBytes more.
  void check(const launch::Launcher& launcher, const DeviceBuffer& scratch);

 private:
  static constexpr int kMaxTensors = 20;

  /// What the device reports about a set.
  struct Findings {
    reference::Verdict verdict;
    std::array<reference::Word, kMaxTensors> checksums;
    reference::Word scratch_guard_before, scratch_guard_after;
  };

  struct Case {
    reference::Pattern pattern;
    TensorSet& set;
    DeviceBuffer bounds;
    Findings untouched;
  };

  Case prepare(reference::Pattern pattern, TensorSet& set);
  Findings run(Case& each, const launch::Launcher& launcher, const DeviceBuffer& scratch);
  Findings collect(const TensorSet& set);
  [[nodiscard]] std::string fault_in(const Findings& findings, const Case& each) const;

  Workshop& workshop_;
  const v1::Problem& problem_;
  Tolerance tolerance_;
  Reference reference_;
  DeviceBuffer findings_{sizeof(Findings)};
  std::array<Case, 2> cases_;
};

}  // namespace warptune::tuner
