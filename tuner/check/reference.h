// What a problem's output must be, for given inputs.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/problem/subproblem.h"
#include "tuner/bench/tensor_set.h"
#include "tuner/check/matrix_views.h"

namespace warptune::tuner {

/// An element may be off by atol + rtol |expected|.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

class Reference {
 public:
  /// If a product has more flops, the reference may cover only a sample of its output.
  static constexpr double kMostFlops = 4e12;

  /// The most device memory that it takes with `patterns` sets of bounds.
  static int64_t bytes_for(const v1::Problem& problem, int patterns, bool may_sample = true);

  Reference(GpuContext& gpu, const v1::Problem& problem, bool may_sample = true, double most_flops = kMostFlops);

  /// The bounds of each checked element, from inputs that no launch has touched.
  [[nodiscard]] DeviceBuffer bounds_for(std::span<void* const> whole, reference::Pattern pattern,
                                        double term_size = 1) const;

  /// Queues the comparison of the set's output, which counts the wrong elements on the device. A second one can then
  /// describe the worst element.
  void compare(const TensorSet& set, const DeviceBuffer& bounds, reference::WrongElements* wrong_elements,
               Tolerance tolerance, bool describes_worst) const;

  /// The middle of each element's bounds and half their width, as f64, laid out as the output.
  using Intervals = std::pair<DeviceBuffer, DeviceBuffer>;

  /// `error` is a further share of the element's size, and `term_size` the size of a sum's typical term. This and the
  /// next need all elements to be checked.
  [[nodiscard]] Intervals intervals_for(std::span<void* const> tensors, reference::Pattern pattern, double error = 0,
                                        double term_size = 1) const;
  /// Of a grouped product whose left operand may be anything within `left`, which it widens if that is rounded.
  [[nodiscard]] Intervals intervals_after(Intervals& left, std::span<void* const> tensors) const;

  /// How far a sum of products of normal values may be off, as a share of its typical size.
  [[nodiscard]] double allowed_error() const;

  /// All elements are checked, unless the problem is very large.
  [[nodiscard]] int64_t checked_elements() const { return checked_elements_; }
  /// The views of the product that writes the output.
  [[nodiscard]] const MatrixViews& views() const { return views_; }

 private:
  /// The sums of a product, each block of the coverage after the other.
  struct Sums {
    DeviceBuffer acc, acc2;
    DeviceBuffer slack;           ///< How far each may be off. Without it, one of the errors says.
    DeviceBuffer error_of_batch;  ///< Only for sums that differ in length.
    reference::SumError error{};
  };

  [[nodiscard]] double allowed_error(int64_t terms) const;
  [[nodiscard]] DeviceBuffer bounds_of(const Sums& sums, std::span<void* const> tensors) const;
  [[nodiscard]] Intervals intervals_of(const DeviceBuffer& bounds, std::span<void* const> tensors, double error) const;
  /// The view of the left operand, on other values of f64.
  [[nodiscard]] reference::Matrices left_in(const DeviceBuffer& values, std::span<void* const> tensors) const;
  [[nodiscard]] DeviceBuffer multiply(const reference::Matrices& left, const reference::Matrices& right,
                                      bool takes_magnitudes = false) const;
  /// Queues the sums, which replace those in `acc` or are added to them.
  void multiply_into(const DeviceBuffer& acc, const reference::Matrices& left, const reference::Matrices& right,
                     bool takes_magnitudes, bool adds) const;
  /// The accumulators of a chain's second product, and how far each may be off.
  [[nodiscard]] std::pair<DeviceBuffer, DeviceBuffer> chained_acc(const std::vector<void*>& first,
                                                                  const std::vector<void*>& second,
                                                                  reference::Pattern pattern) const;

  GpuContext& gpu_;
  const Subproblem last_;              ///< The problem itself, unless it is a chain.
  std::optional<Subproblem> first_;    ///< A pair's first product.
  std::unique_ptr<Reference> hidden_;  ///< The reference of a chain's intermediate.
  MatrixViews views_;
  reference::Coverage coverage_;
  int64_t blocks_;
  int64_t checked_elements_ = 0;
  std::vector<reference::MatrixIndex> host_corners_;
  DeviceBuffer corners_;
  DeviceBuffer one_;  ///< The second factor of a sum that has only one.
};

}  // namespace warptune::tuner
