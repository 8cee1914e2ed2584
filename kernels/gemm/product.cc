#include "kernels/gemm/product.h"

#include <algorithm>

#include "kernels/expr/cuda.h"
#include "kernels/problem/dtype.h"
#include "kernels/problem/problem.h"

namespace warptune::kernels {
namespace {

Matrix matrix_at(const v1::Problem& problem, int index) {
  Matrix matrix;
  matrix.base.set_tensor(index);
  matrix.dtype = problem.tensors(index).dtype();
  matrix.offset = problem.tensors(index).offset();
  return matrix;
}

Matrix named_matrix(const v1::Problem& problem, std::string_view name) {
  Matrix matrix = matrix_at(problem, tensor_index(problem, name));
  const v1::Tensor& tensor = problem.tensors(static_cast<int>(matrix.base.tensor()));
  const int row = tensor.shape_size() - 2;
  if (row == 1) {
    matrix.batch = tensor.shape(0);
    matrix.batch_stride = tensor.strides(0);
  }
  matrix.rows = tensor.shape(row);
  matrix.row_stride = tensor.strides(row);
  matrix.columns = tensor.shape(row + 1);
  matrix.column_stride = tensor.strides(row + 1);
  return matrix;
}

/// An epilogue's tensor, broadcast to the output's shape.
Matrix element_matrix(const v1::Problem& problem, const v1::Expr::Element& element, const Matrix& output) {
  Matrix matrix = matrix_at(problem, tensor_index(problem, element.tensor()));
  const v1::Tensor& tensor = problem.tensors(static_cast<int>(matrix.base.tensor()));
  matrix.batch = output.batch;
  matrix.rows = output.rows;
  matrix.columns = output.columns;
  for (int axis = 0; axis < element.coordinates_size(); ++axis) {
    const std::string& name = element.coordinates(axis);
    (name == "z"   ? matrix.batch_stride
     : name == "i" ? matrix.row_stride
                   : matrix.column_stride) += tensor.strides(axis);
  }
  return matrix;
}

}  // namespace

int64_t Matrix::element_bytes() const { return dtype_bytes(dtype); }

Matrix Matrix::transposed() const {
  Matrix other = *this;
  std::swap(other.rows, other.columns);
  std::swap(other.row_stride, other.column_stride);
  return other;
}

bool Matrix::has_rows_aligned_to(int64_t bytes) const {
  const auto aligned = [&](int64_t elements) { return elements * element_bytes() % bytes == 0; };
  return has_contiguous_rows() && aligned(offset) && aligned(row_stride) && aligned(batch_stride);
}

bool Matrix::has_aligned_pairs() const { return columns % 2 == 0 && has_rows_aligned_to(2 * element_bytes()); }

Product::Product(const v1::Problem& problem, bool swapped)
    : swapped(swapped),
      left(named_matrix(problem, "a")),
      right(named_matrix(problem, "b").transposed()),
      output(named_matrix(problem, "d")) {
  if (problem.has_epilogue()) {
    for (const v1::Expr::Element& element : expr::elements_of(problem.epilogue())) {
      operands.push_back(element_matrix(problem, element, output));
    }
  }
  if (swapped) {
    std::swap(left, right);
    output = output.transposed();
    for (Matrix& operand : operands) operand = operand.transposed();
  }
}

void bind_view(KernelStepBase& step, gpu::View& view, const Matrix& matrix) {
  step.bind(view.data, matrix.base);
  view.batch_stride = matrix.batch_stride;
  view.row_stride = matrix.row_stride;
  view.column_stride = matrix.column_stride;
}

void declare_product(Space& space) {
  space
      .facts({"m", "n", "k", "batch", "element_bytes", "output_bytes", "is_integer", "tf32", "d_by_column",
              "a_total_bytes", "b_total_bytes", "traffic_bytes", "workspace"})
      .facts({"architecture", "sm_count", "shared_per_block", "shared_per_sm", "l2_bytes", "clock_mhz", "gb_per_s"})
      .choose("swap", {0, 1})
      .let("rows", "max(1, where(swap, n, m))")
      .let("columns", "max(1, where(swap, m, n))");
}

Values product_facts(const v1::Problem& problem, const v1::Device& device) {
  const Product product(problem, false);
  const auto total_bytes = [](const Matrix& matrix) {
    const double batches = matrix.batch_stride == 0 ? 1 : static_cast<double>(matrix.batch);
    const double elements = batches * static_cast<double>(matrix.rows) * static_cast<double>(matrix.columns);
    return static_cast<int64_t>(std::min(elements, 1e17)) * matrix.element_bytes();
  };
  return {{"m", product.output.rows},
          {"n", product.output.columns},
          {"k", product.left.columns},
          {"batch", std::max<int64_t>(1, product.output.batch)},
          {"element_bytes", product.left.element_bytes()},
          {"output_bytes", product.output.element_bytes()},
          {"is_integer", is_integer(product.left.dtype)},
          {"tf32", problem.tf32()},
          {"d_by_column", product.output.row_stride == 1 && product.output.column_stride != 1},
          {"a_total_bytes", total_bytes(product.left)},
          {"b_total_bytes", total_bytes(product.right)},
          {"traffic_bytes", static_cast<int64_t>(std::min(traffic_bytes_of(problem), 1e18))},
          {"workspace", problem.workspace_bytes()},
          {"architecture", device.architecture()},
          {"sm_count", device.sm_count()},
          {"shared_per_block", device.shared_bytes_per_block()},
          {"shared_per_sm", device.shared_bytes_per_sm()},
          {"l2_bytes", device.l2_bytes()},
          {"clock_mhz", device.sm_clock_mhz()},
          {"gb_per_s", static_cast<int64_t>(device.memory_gb_per_s())}};
}

}  // namespace warptune::kernels
