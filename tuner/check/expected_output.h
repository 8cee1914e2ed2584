// What one output of a custom kernel must be.
#pragma once

#include <string>

#include "kernels/jit/cubin_cache.h"
#include "tuner/bench/custom_data.h"
#include "tuner/check/reference.h"

namespace warptune::tuner {

/// Data at another scale makes sound kernels round, and overflow, in other ways than their reference. So only gross
/// errors count there.
enum class Strictness { kEveryElement, kGrossErrors };

class ExpectedOutput {
 public:
  /// The most device memory that it takes, while it is made.
  static int64_t bytes_for(const v1::Problem& problem, int tensor);

  /// Takes the values from the output's expression on `inputs` or from its data, if it has either. `problem` must
  /// outlive it. A default atol is at least `least_atol`.
  ExpectedOutput(GpuContext& gpu, const v1::Problem& problem, int tensor, const CustomTensors& inputs,
                 const jit::Artifacts& artifacts, Strictness strictness, double least_atol);

  [[nodiscard]] int tensor() const { return index_; }
  [[nodiscard]] double atol() const { return tolerance_.atol; }
  [[nodiscard]] const DeviceBuffer& values() const { return values_; }
  /// Whether it has no reference of its own, and so needs adopt().
  [[nodiscard]] bool is_adopted() const { return buffer_.reference_case() == v1::Kernel::Buffer::REFERENCE_NOT_SET; }
  void adopt(const char* elements);

  /// Queues the comparison.
  void compare(const char* found, reference::Mismatch* mismatch) const;

  /// Whether all that is wrong is elements that were left unwritten, though the spec says that all are written.
  [[nodiscard]] bool is_left_unwritten(const reference::Mismatch& mismatch) const;

  /// Puts a comparison's outcome into words. The text is empty if all is well.
  [[nodiscard]] std::string fault_in(const char* found, const reference::Mismatch& mismatch) const;

 private:
  void evaluate(const v1::Problem& problem, const CustomTensors& inputs);
  void choose_tolerance();
  /// The tensor's elements in a row, until the next call.
  [[nodiscard]] const char* without_gaps(const char* elements) const;
  [[nodiscard]] double typical_magnitude() const;
  [[nodiscard]] v1::DataType expected_type() const {
    return buffer_.has_expression() ? v1::DATA_TYPE_F64 : tensor_.dtype();
  }
  [[nodiscard]] double element(const char* elements, v1::DataType type, int64_t index) const;
  [[nodiscard]] std::string name_of(int64_t index) const;

  GpuContext& gpu_;
  int index_;
  const v1::Tensor& tensor_;
  const v1::Kernel::Buffer& buffer_;
  bool is_strict_;
  double least_atol_;
  DeviceBuffer values_;
  DeviceBuffer spreads_;
  DeviceBuffer gathered_;
  Tolerance tolerance_;
};

}  // namespace warptune::tuner
