// One set of data that a custom kernel's launches start from, and what its outputs must then be.
#pragma once

#include <optional>
#include <vector>

#include "tuner/bench/custom_data.h"
#include "tuner/bench/open_problem.h"
#include "tuner/check/expected_output.h"

namespace warptune::tuner {

/// A fault is a few words that say what is wrong, and is empty if nothing is.
class CustomCase {
 public:
  /// What the outputs of a launch show.
  struct Outputs {
    std::string fault;    ///< What is wrong according to a reference or to the spec.
    std::string dissent;  ///< Where they differ from adopted values.
    int64_t nans = 0;     ///< The NaNs among the outputs that are compared with adopted values.
    bool is_all_nan = false;

    [[nodiscard]] const std::string& any() const { return fault.empty() ? dissent : fault; }
  };

  /// The most device memory that it takes.
  static int64_t bytes_for(const v1::Problem& problem);

  /// Uses the spec's own data. The arguments must outlive it. `alike` has data of the same kind.
  CustomCase(GpuContext& gpu, const v1::Problem& problem, const jit::Artifacts& artifacts,
             const CustomCase* alike = nullptr);
  /// Generates the random data of `usual` anew, and halves the given data that can_halve(). `problem` is that of
  /// `usual`, or differs in its scalars' values.
  CustomCase(const CustomCase& usual, const v1::Problem& problem, const Reseed& reseed);

  /// Queues a launch with this case's scalars.
  void launch(const Runnable& candidate, const CustomTensors& copy, CUstream stream) const;

  /// Makes a copy what a launch starts from, margins included.
  void restore(const CustomTensors& copy) const;
  /// The same, but the outputs that are wholly written keep what they hold.
  void restore_but_outputs(const CustomTensors& copy) const;
  /// Restores only what a launch writes. The outputs that are wholly written get `byte`.
  void restore_outputs(const CustomTensors& copy, unsigned char byte = CustomTensors::kPoison) const;
  /// Restores only what a launch both reads and writes.
  void restore_updated(const CustomTensors& copy) const;

  /// Takes a copy's outputs for the right values of those that have no reference.
  void adopt(const CustomTensors& copy);

  [[nodiscard]] Outputs inspect_outputs(const CustomTensors& copy) const;
  /// Looks for changes in the inputs and the margins.
  [[nodiscard]] std::string fault_beside_outputs(const CustomTensors& copy) const;

  /// Launches on a restored copy with poisoned scratch, and returns the fault in all but its outputs. Throws a
  /// CandidateFailure of KIND_CRASH if it reached this case's own memory.
  [[nodiscard]] std::string fault_in_launch(const Runnable& candidate, const CustomTensors& copy) const;

 private:
  using Buffer = v1::Kernel::Buffer;

  [[nodiscard]] const Buffer& buffer(int index) const { return problem_.custom().definition().buffers(index); }
  void restore_tensor(const CustomTensors& copy, int index) const;
  void write_pointers(const CustomTensors& copy, int index) const;
  void add_expected_outputs(Strictness strictness, const CustomCase* alike = nullptr);
  /// A hash of the data and the expected outputs, which no launch may change.
  [[nodiscard]] reference::Word checksum() const;
  void count_changes(const char* now, const char* before, int64_t bytes, int tensor) const;
  void count_changes_in_gaps(const char* now, int index) const;
  [[nodiscard]] std::vector<reference::Mismatch> fetch_report() const;

  GpuContext& gpu_;
  const v1::Problem& problem_;
  const jit::Artifacts& artifacts_;
  DeviceBuffer memory_{CustomTensors::bytes_for(problem_)};
  CustomTensors original_{problem_, memory_.data()};
  /// It has one Mismatch for each tensor.
  DeviceBuffer report_{problem_.tensors_size() * int64_t{sizeof(reference::Mismatch)}};
  std::vector<ExpectedOutput> expected_;
  reference::Word own_checksum_ = 0;
};

}  // namespace warptune::tuner
