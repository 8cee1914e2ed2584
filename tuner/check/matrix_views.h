// Views a problem's tensors as the batches of matrices that the reference kernels take.
#pragma once

#include <span>

#include "tuner/check/device/arguments.h"
#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

/// In the methods, `tensors` has the address of each of the problem's tensors.
class MatrixViews {
 public:
  /// `problem` must outlive it.
  explicit MatrixViews(const v1::Problem& problem) : MatrixViews(problem, loop_nest_of(problem)) {}
  /// Throws kInternal if a tensor uses an index that its view has no loop for.
  MatrixViews(const v1::Problem& problem, LoopNest nest);

  [[nodiscard]] int factor_count() const { return static_cast<int>(nest_.factors.size()); }
  /// The output's numbers of batches, rows and columns.
  [[nodiscard]] reference::MatrixIndex extents() const {
    return {trip_count(nest_.batch), trip_count(nest_.rows), trip_count(nest_.columns)};
  }
  /// The number of terms in each element's sum.
  [[nodiscard]] int64_t depth() const { return nest_.factors.empty() ? 0 : trip_count(nest_.reduction); }
  /// Whether all factors are broadcast along a loop of the reduction, so that a sum has one term many times.
  [[nodiscard]] bool repeats_terms() const;

  /// The first factor, as rows by depth.
  [[nodiscard]] reference::Matrices left(std::span<void* const> tensors) const;
  /// The second factor, as columns by depth. If there is only one factor, every element of this is `*one`.
  [[nodiscard]] reference::Matrices right(std::span<void* const> tensors, const double* one = nullptr) const;
  /// What is added to that, likewise.
  [[nodiscard]] std::vector<reference::Matrices> right_addends(std::span<void* const> tensors) const;
  [[nodiscard]] reference::Matrices output(std::span<void* const> tensors) const;
  /// An element that the epilogue reads, for each element of the output.
  [[nodiscard]] reference::Matrices operand(std::span<void* const> tensors, const v1::Expr::Element& read) const;
  /// Matrices whose offsets are the output's coordinate along `axis`.
  [[nodiscard]] reference::Matrices coordinate(int axis) const;

  /// Names an element of the output for a message, such as "d[3,17]".
  [[nodiscard]] std::string element_at(reference::MatrixIndex at) const;

 private:
  [[nodiscard]] reference::Matrices view(std::span<void* const> tensors, const TensorAccess& access, const Loops& rows,
                                         const Loops& columns) const;
  [[nodiscard]] reference::Matrices layout_of(const v1::Tensor& tensor, const std::vector<Subscript>& axes,
                                              const Loops& rows, const Loops& columns, bool is_table = false) const;

  const v1::Problem& problem_;
  LoopNest nest_;
};

}  // namespace warptune::tuner
