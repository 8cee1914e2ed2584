// A problem as the main loops see it: batches of matrix products.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "kernels/epilogue/arguments.h"
#include "kernels/family/kernel_step.h"
#include "kernels/family/space.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// One value for each digit of an index that runs over several axes, the finest first.
using PerDigit = std::array<int64_t, gpu::kDigits>;

int64_t count_of(const PerDigit& extents);
gpu::Nest nest_of(const PerDigit& extents);

/// The steps of the digits of an index that is evenly spaced at `stride`.
PerDigit dense_strides(const PerDigit& extents, int64_t stride);

/// The stride of an index with these steps, if it is evenly spaced.
std::optional<int64_t> flat_stride(const PerDigit& extents, const PerDigit& steps);

/// The host's side of a gpu::RowTable.
struct RowTable {
  v1::Address index;
  int64_t index_bytes = 0;
  int64_t rows = 0, row_stride = 0;

  /// Skips this many entries of the index.
  void advance(int64_t elements) { index.set_byte_offset(index.byte_offset() + elements * index_bytes); }
};

/// Empty unless the tensor is gathered or scattered.
std::optional<RowTable> table_of(const v1::Problem& problem, std::string_view tensor);

void bind_table(KernelStepBase& step, gpu::RowTable& arguments, const std::optional<RowTable>& table);

/// Strides and the offset are in elements. A stride is 0 where its extent is 1.
struct Matrix {
  v1::Address base;
  v1::DataType dtype = v1::DATA_TYPE_UNSPECIFIED;
  int64_t offset = 0;
  int64_t batch = 1, rows = 1, columns = 1;
  int64_t batch_stride = 0, row_stride = 0, column_stride = 0;
  /// These are set for an index that is not evenly spaced. Its stride above is then a common divisor of its steps.
  std::optional<PerDigit> row_steps, column_steps, batch_steps;
  /// The extents of the finest digit of each index. Padding starts at a multiple of them too.
  int64_t row_run = 1, column_run = 1;
  std::optional<RowTable> table;  ///< If it is set, `row_steps` address the table's index.

  [[nodiscard]] int64_t element_bytes() const;
  /// Moves the start of the matrix forward.
  void advance(int64_t elements);
  [[nodiscard]] Matrix transposed() const;
  [[nodiscard]] bool has_contiguous_rows() const { return !column_steps && (column_stride == 1 || columns == 1); }
  /// Rows are contiguous, and each starts on a multiple of `bytes`, which is at most 16.
  [[nodiscard]] bool has_rows_aligned_to(int64_t bytes) const;
  /// The same if its columns are nested: each row is made of whole, aligned pieces of `bytes`.
  [[nodiscard]] bool has_pieces_of(int64_t bytes) const;
  /// Two neighbours in a row can be moved as one.
  [[nodiscard]] bool has_aligned_pairs() const;
};

/// The first element of one of the problem's tensors, or the one `elements` after it.
Matrix matrix_at(const v1::Problem& problem, int index, int64_t elements = 0);

/// How a coordinate of the problem follows from a place in the product: origin + step * digit + batch_step * batch.
/// One that the formula uses only to index tensors may be the sum of several of these.
struct Coordinate {
  std::string name;
  bool of_rows = true;
  int digit = 0;
  int64_t origin = 0, step = 1, batch_step = 0;
  std::optional<int> batch_digit;  ///< If set, it is this digit of the batch instead.
};

/// What a product's batches, rows and columns run over.
struct Indexing {
  int64_t batch = 1;
  PerDigit batches = {1, 1, 1, 1};  ///< Only coordinates with a `batch_digit` use it.
  PerDigit rows = {1, 1, 1, 1};
  PerDigit columns = {1, 1, 1, 1};
  std::vector<Coordinate> coordinates;
  int64_t column_padding = 0;  ///< The last so many values of the columns' first digit are padding.
  bool is_plain = false;       ///< Each coordinate is the batch, the row or the column itself.
};

struct Panel {
  Range batches, rows, columns;
};

Panel whole_of(const v1::Gemm& gemm);

/// output[rows, columns] = formula(left[rows, k] times right[columns, k], operands[rows, columns]...).
struct Product {
  /// The product of a GEMM problem, or of one panel of it. If the right operand has parts, `right` is the one in which
  /// the panel starts.
  explicit Product(const v1::Problem& problem) : Product(problem, whole_of(problem.gemm())) {}
  Product(const v1::Problem& problem, const Panel& panel);
  /// The operands get their types and extents only. Their loader supplies the strides.
  Product(const v1::Problem& problem, Indexing indexing, int left_tensor, int right_tensor, int64_t depth);

  /// The transposed product if `swap` is set, and otherwise a copy.
  [[nodiscard]] Product oriented(bool swap) const;

  Indexing indexing;
  Matrix left;
  Matrix right;
  Matrix output;
  std::vector<Matrix> operands;  ///< In the order of expr::elements_of.
};

void bind_view(KernelStepBase& step, gpu::View& view, const Matrix& matrix);

/// The facts that all families of products share. K is `taps` runs of `k`, each padded to whole steps. If a problem
/// takes several products, `work_percent` is its size relative to this one.
void declare_product_facts(Space& space);
/// Declares those facts, and then `swap`, `rows` and `columns`.
void declare_product(Space& space);
Values product_facts(const v1::Problem& problem, const Product& product, const v1::Device& device);

}  // namespace warptune::kernels
