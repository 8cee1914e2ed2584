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

  /// What the output must be for one set of input data.
  struct Case {
    InputData data;
    const Reference* reference = nullptr;
    DeviceBuffer bounds;
    /// The checksum of each tensor with its guards, while the output is as restore_output() leaves it.
    std::optional<Checksums> untouched;
    /// The checksum of an output that has passed. An output with the same bits needs no comparison.
    std::optional<reference::Word> verified_output;
  };

  /// The device memory that it takes, with room for the two cases of a check, and two of an audit.
  static int64_t bytes_for(const v1::Problem& problem);

  Checker(GpuContext& gpu, const v1::Problem& problem, Tolerance tolerance);

  /// Computes the reference for the inputs that `set` holds.
  [[nodiscard]] Case case_of(const TensorSet& set) const {
    return {set.data(), &reference_, reference_.bounds_for(set.tensors(), set.data().pattern)};
  }
  /// Does the same in a few milliseconds, and so only for a sample of a large product's elements.
  [[nodiscard]] Case quick_case_of(const TensorSet& set) const {
    return {set.data(), &quick_reference_, quick_reference_.bounds_for(set.tensors(), set.data().pattern)};
  }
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
  struct DeviceReport {
    reference::WrongElements wrong_elements;
    Checksums checksums;
    std::array<reference::Word, 2> scratch_guard;  ///< Its checksums before and after the launch.
  };

  [[nodiscard]] DeviceReport* on_device() const { return report_.data<DeviceReport>(); }

  GpuContext& gpu_;
  const v1::Problem& problem_;
  Tolerance tolerance_;
  Reference reference_, quick_reference_;
  DeviceBuffer report_{sizeof(DeviceReport)};
};

}  // namespace warptune::tuner
