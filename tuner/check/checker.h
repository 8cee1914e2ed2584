// Checks launches of one built-in problem, element by element, and that they write nothing else.
#pragma once

#include <array>
#include <optional>

#include "tuner/bench/open_problem.h"

namespace warptune::tuner {

/// A fault is a few words that say what is wrong, and is empty if nothing is.
class Checker {
 public:
  static constexpr int kMaxTensors = 20;
  using Checksums = std::array<reference::Word, kMaxTensors>;

  /// What the output must be for one filling of the inputs.
  struct Case {
    Filling filling;
    const Reference* reference = nullptr;
    DeviceBuffer bounds;
    /// Of each tensor with its guards, while the output is as restore_output() leaves it.
    std::optional<Checksums> untouched;
    /// The checksum of an output that has passed. An output with the same bits needs no comparison.
    std::optional<reference::Word> verified_output;
  };

  /// With room for the two cases of a check, and two of an audit.
  static int64_t bytes_for(const v1::Problem& problem);

  Checker(Workshop& workshop, const v1::Problem& problem, Tolerance tolerance);

  /// For the inputs that `set` holds now.
  [[nodiscard]] Case case_of(const TensorSet& set) const;
  /// The same in a few milliseconds, and so for a sample of a large product's elements.
  [[nodiscard]] Case quick_case_of(const TensorSet& set) const;
  [[nodiscard]] bool quick_cases_are_whole() const {
    return quick_reference_.checked_elements() == reference_.checked_elements();
  }

  /// Launches with a poisoned output and scratch, and looks at all the memory. It leaves the output restored.
  std::string fault_in_launch(const Runnable& candidate, const TensorSet& set, Case& expected);

  /// Looks at the output alone.
  std::string fault_in_output(const TensorSet& set, Case& expected);

  /// Restores the output, and looks at all else. The first call for a case only notes what is there.
  std::string fault_beside_output(const TensorSet& set, Case& expected);

 private:
  /// Where the device leaves what it finds.
  struct Findings {
    reference::Verdict verdict;
    Checksums checksums;
    std::array<reference::Word, 2> scratch_guard;  ///< Before the launch, and after it.
  };

  [[nodiscard]] Findings* on_device() const { return findings_.data<Findings>(); }
  template <class T>
  T fetch(const T* found) const;

  Workshop& workshop_;
  const v1::Problem& problem_;
  Tolerance tolerance_;
  Reference reference_, quick_reference_;
  DeviceBuffer findings_{sizeof(Findings)};
};

}  // namespace warptune::tuner
