// A GEMM problem as the kernels see it: batches of strided matrices.
#pragma once

#include <vector>

#include "kernels/catalog/kernel_step.h"
#include "kernels/catalog/space.h"
#include "kernels/gemm/arguments.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// Strides and the offset are in elements. A stride is 0 where its extent is 1.
struct Matrix {
  v1::Address base;
  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  int64_t offset = 0;
  int64_t batch = 1, rows = 1, columns = 1;
  int64_t batch_stride = 0, row_stride = 0, column_stride = 0;

  [[nodiscard]] int64_t element_bytes() const;
  [[nodiscard]] Matrix transposed() const;
  [[nodiscard]] bool has_contiguous_rows() const { return column_stride == 1 || columns == 1; }
  /// Rows are contiguous, and each starts on a multiple of `bytes`, which is at most 16.
  [[nodiscard]] bool has_rows_aligned_to(int64_t bytes) const;
  /// Two neighbours in a row can be moved as one.
  [[nodiscard]] bool has_aligned_pairs() const;
};

/// output[rows, columns] = formula(left[rows, k] times right[columns, k], operands[rows, columns]...).
struct Product {
  /// With `swapped`, rows are the problem's n and columns its m.
  Product(const v1::Problem& problem, bool swapped);

  bool swapped;
  Matrix left;
  Matrix right;
  Matrix output;
  std::vector<Matrix> operands;  ///< In the order of expr::elements_of.
};

void bind_view(KernelStepBase& step, gpu::View& view, const Matrix& matrix);

/// Declares the facts that all GEMM families share, then `swap`, `rows` and `columns`.
void declare_product(Space& space);
Values product_facts(const v1::Problem& problem, const v1::Device& device);

}  // namespace warptune::kernels
