// What a problem means, as a batch of matrix products over named indices. It is written from the definition of each
// operation, and shares nothing with the way that the kernels take it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tuner/check/device/arguments.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

class Meaning {
 public:
  /// Of one product: a gated problem's first, and no chain.
  explicit Meaning(const v1::Problem& problem);

  /// The batches, the rows and the columns.
  [[nodiscard]] reference::Place extents() const;
  /// 0 if there is no product.
  [[nodiscard]] int64_t depth() const;
  /// Whether both operands are broadcast along a part of the depth, so that a sum has one term many times.
  [[nodiscard]] bool repeats_terms() const;

  // `tensors` has the first element of each of the problem's. The columns of both operands are the depth.
  [[nodiscard]] reference::Matrices left(std::span<void* const> tensors) const;
  [[nodiscard]] reference::Matrices right(std::span<void* const> tensors) const;
  /// A tensor whose axes are these coordinates of the output.
  [[nodiscard]] reference::Matrices indexed(std::span<void* const> tensors, const std::string& name,
                                            const std::vector<std::string>& coordinates) const;
  /// Its offsets are the output's coordinate along `axis`.
  [[nodiscard]] reference::Matrices coordinate(int axis) const;

  /// "d[3,17]"
  [[nodiscard]] std::string element_at(reference::Place place) const;

 private:
  struct Index {
    char name;
    int64_t extent;
  };
  using Indices = std::vector<Index>;  ///< The finest first.

  /// A position along a tensor's axis: a sum of multiples of indices. A window's is (start + sum) / divisor, and the
  /// element is zero unless that is whole and inside the tensor.
  struct Position {
    std::vector<std::pair<char, int64_t>> terms;
    bool is_window = false;
    int64_t start = 0, divisor = 1;
  };

  struct Access {
    std::string tensor;
    std::vector<Position> axes;
  };

  void define_gemm();
  void define_conv();
  void define_contraction();
  void define_elementwise();
  [[nodiscard]] reference::Matrices matrices_of(const v1::Tensor& tensor, const std::vector<Position>& axes,
                                                const Indices& rows, const Indices& columns,
                                                bool is_table = false) const;
  [[nodiscard]] reference::Matrices matrices_of(std::span<void* const> tensors, const Access& access,
                                                const Indices& rows, const Indices& columns) const;

  const v1::Problem& problem_;
  Indices batch_, rows_, columns_, depth_;
  Access left_, right_, output_;
};

}  // namespace warptune::tuner
