#include "kernels/epilogue/product.h"

#include <algorithm>
#include <numeric>

#include "core/problem/dtype.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/problem.h"
#include "kernels/epilogue/formula.h"

namespace warptune::kernels {
namespace {

void set_steps(const PerDigit& extents, PerDigit steps, bool stays_nested, int64_t& stride,
               std::optional<PerDigit>& nested) {
  for (size_t digit = 0; digit < steps.size(); ++digit) steps.at(digit) *= extents.at(digit) > 1 ? 1 : 0;
  const std::optional<int64_t> flat = flat_stride(extents, steps);
  stride = flat.value_or(std::gcd(std::gcd(steps[0], steps[1]), std::gcd(steps[2], steps[3])));
  if (!flat || (stays_nested && stride != 0)) nested = steps;
}

/// A tensor whose axes are the coordinates `names`, broadcast to the product's shape.
template <class Names>
Matrix indexed_matrix(const v1::Problem& problem, const Indexing& indexing, std::string_view tensor,
                      const Names& names) {
  const int index = tensor_index(problem, tensor);
  const v1::Tensor addressed = as_addressed(problem, tensor);
  int64_t origin = 0, batch_stride = 0;
  PerDigit row_steps{}, column_steps{}, batch_steps{};
  for (int axis = 0; const std::string& name : names) {
    const int64_t stride = addressed.strides(axis++);
    for (const Coordinate& coordinate : indexing.coordinates) {
      if (coordinate.name != name) continue;
      if (coordinate.batch_digit) batch_steps.at(*coordinate.batch_digit) += stride;
      origin += coordinate.origin * stride;
      batch_stride += coordinate.batch_step * stride;
      (coordinate.of_rows ? row_steps : column_steps).at(coordinate.digit) += coordinate.step * stride;
    }
  }
  const std::optional<RowTable> table = table_of(problem, tensor);
  Matrix matrix = matrix_at(problem, index, table ? 0 : origin);
  matrix.batch = indexing.batch;
  matrix.batch_stride = indexing.batch > 1 ? batch_stride : 0;
  if (count_of(indexing.batches) > 1)
    set_steps(indexing.batches, batch_steps, false, matrix.batch_stride, matrix.batch_steps);
  matrix.rows = count_of(indexing.rows);
  matrix.columns = count_of(indexing.columns);
  matrix.row_run = indexing.rows[0];
  matrix.column_run = std::gcd(indexing.columns[0], indexing.column_padding);
  set_steps(indexing.rows, row_steps, false, matrix.row_stride, matrix.row_steps);
  set_steps(indexing.columns, column_steps, indexing.column_padding > 0, matrix.column_stride, matrix.column_steps);
  if (indexing.column_padding > 0 && tensor == output_of(problem).name()) matrix.column_steps = column_steps;
  if (table) {
    matrix.table = table;
    matrix.table->advance(origin);
    matrix.row_steps = row_steps;
    matrix.row_stride = table->row_stride;
  }
  return matrix;
}

Indexing gemm_indexing(const Panel& panel) {
  const auto [batches, rows, columns] = panel;
  return {
      .batch = batches.count,
      .rows = {rows.count, 1, 1, 1},
      .columns = {columns.count, 1, 1, 1},
      .coordinates = {{"z", true, 0, batches.first, 0, 1}, {"i", true, 0, rows.first}, {"j", false, 0, columns.first}},
      .is_plain = batches.first + rows.first + columns.first == 0};
}

/// a, or a right operand transposed.
Matrix gemm_operand(const v1::Problem& problem, int index, Range batches, Range rows) {
  const v1::Tensor& tensor = problem.tensors(index);
  const int first_axis = tensor.shape_size() - 2, side = index == 0 ? 0 : 1;
  const int64_t batch_stride = first_axis == 1 ? tensor.strides(0) : 0, row_stride = tensor.strides(first_axis + side);
  Matrix matrix = matrix_at(problem, index, batches.first * batch_stride + rows.first * row_stride);
  matrix.batch = batches.count;
  matrix.batch_stride = batches.count > 1 ? batch_stride : 0;
  matrix.rows = rows.count;
  matrix.row_stride = rows.count > 1 ? row_stride : 0;
  matrix.columns = problem.gemm().k();
  matrix.column_stride = tensor.strides(first_axis + 1 - side);
  return matrix;
}

}  // namespace

Panel whole_of(const v1::Gemm& gemm) {
  return {{0, gemm.has_batch() ? gemm.batch() : 1}, {0, gemm.m()}, {0, gemm.n()}};
}

int64_t count_of(const PerDigit& extents) { return extents[0] * extents[1] * extents[2] * extents[3]; }

gpu::Nest nest_of(const PerDigit& extents) {
  const auto divisor = [](int64_t extent) {
    return gpu::Divisor::of(static_cast<gpu::u32>(std::max<int64_t>(extent, 1)));
  };
  return {{divisor(extents[0]), divisor(extents[1]), divisor(extents[2])}};
}

PerDigit dense_strides(const PerDigit& extents, int64_t stride) {
  PerDigit steps;
  std::exclusive_scan(extents.begin(), extents.end(), steps.begin(), stride, std::multiplies());
  return steps;
}

std::optional<int64_t> flat_stride(const PerDigit& extents, const PerDigit& steps) {
  int64_t stride = 0, before = 1;
  for (size_t digit = 0; digit < extents.size(); ++digit) {
    if (extents.at(digit) <= 1) continue;
    if (before == 1) stride = steps.at(digit);
    if (steps.at(digit) != stride * before) return std::nullopt;
    before *= extents.at(digit);
  }
  return stride;
}

Matrix matrix_at(const v1::Problem& problem, int index, int64_t elements) {
  Matrix matrix;
  matrix.dtype = problem.tensors(index).dtype();
  matrix.base.set_tensor(index);
  matrix.offset = problem.tensors(index).offset();
  matrix.advance(elements);
  return matrix;
}

std::optional<RowTable> table_of(const v1::Problem& problem, std::string_view tensor) {
  const std::optional<int> position = index_of_table(problem, tensor);
  if (!position) return std::nullopt;
  const Matrix index = matrix_at(problem, *position);
  const v1::Tensor& table = problem.tensors(tensor_index(problem, tensor));
  return RowTable{index.base, index.element_bytes(), table.shape(0), table.strides(0)};
}

void bind_table(KernelStepBase& step, gpu::RowTable& arguments, const std::optional<RowTable>& table) {
  if (!table) return;
  step.bind(arguments.index, table->index);
  arguments.is_wide = table->index_bytes == 8;
  arguments.rows = static_cast<gpu::u32>(table->rows);
  arguments.row_stride = table->row_stride;
}

int64_t Matrix::element_bytes() const { return dtype_bytes(dtype); }

void Matrix::advance(int64_t elements) {
  base.set_byte_offset(base.byte_offset() + elements * element_bytes());
  offset += elements;
}

Matrix Matrix::transposed() const {
  Matrix other = *this;
  std::swap(other.rows, other.columns);
  std::swap(other.row_stride, other.column_stride);
  std::swap(other.row_run, other.column_run);
  std::swap(other.row_steps, other.column_steps);
  return other;
}

bool Matrix::has_rows_aligned_to(int64_t bytes) const {
  const auto aligned = [&](int64_t elements) { return elements * element_bytes() % bytes == 0; };
  return has_contiguous_rows() && aligned(offset) && aligned(row_stride) && aligned(batch_stride);
}

bool Matrix::has_pieces_of(int64_t bytes) const {
  if (!column_steps) return has_rows_aligned_to(bytes) && columns * element_bytes() % bytes == 0;
  if ((*column_steps)[0] != 1) return false;
  const auto aligned = [&](int64_t elements) { return elements * element_bytes() % bytes == 0; };
  return aligned(offset) && aligned(row_stride) && aligned(batch_stride) && aligned(column_run) &&
         std::all_of(column_steps->begin() + 1, column_steps->end(), aligned);
}

bool Matrix::has_aligned_pairs() const { return columns % 2 == 0 && has_rows_aligned_to(2 * element_bytes()); }

Product::Product(const v1::Problem& problem, const Panel& panel)
    : Product(problem, gemm_indexing(panel), 0, 1, problem.gemm().k()) {
  left = gemm_operand(problem, 0, panel.batches, panel.rows);
  const auto& parts = problem.gemm().parts();
  Range columns = panel.columns;
  int part = 0;
  while (part + 1 < parts.size() && columns.first >= parts[part]) columns.first -= parts[part++];
  right = gemm_operand(problem, part == 0 ? 1 : right_operands_of(problem)[part], panel.batches, columns);
}

Product::Product(const v1::Problem& problem, Indexing its_indexing, int left_tensor, int right_tensor, int64_t depth)
    : indexing(std::move(its_indexing)),
      left(matrix_at(problem, left_tensor)),
      right(matrix_at(problem, right_tensor)),
      output(indexed_matrix(problem, indexing, output_of(problem).name(), coordinates_of(problem))) {
  left.batch = right.batch = output.batch;
  left.rows = output.rows;
  right.rows = output.columns;
  left.columns = right.columns = depth;
  for (const v1::Expr::Element& element : expr::elements_of(problem.epilogue())) {
    operands.push_back(indexed_matrix(problem, indexing, element.tensor(), element.coordinates()));
  }
}

Product Product::oriented(bool swap) const {
  Product other = *this;
  if (!swap) return other;
  std::swap(other.left, other.right);
  std::swap(other.indexing.rows, other.indexing.columns);
  for (Coordinate& coordinate : other.indexing.coordinates) coordinate.of_rows = !coordinate.of_rows;
  other.output = output.transposed();
  for (Matrix& operand : other.operands) operand = operand.transposed();
  return other;
}

void bind_view(KernelStepBase& step, gpu::View& view, const Matrix& matrix) {
  step.bind(view.data, matrix.base);
  view.batch_stride = matrix.batch_stride;
  view.row_stride = matrix.row_stride;
  view.column_stride = matrix.column_stride;
}

void declare_product_facts(Space& space) {
  space
      .facts({"m", "n", "k", "batch", "taps", "work_percent", "element_bytes", "output_bytes", "is_integer", "tf32",
              "d_by_column", "scatters", "a_total_bytes", "b_total_bytes", "traffic_bytes", "workspace",
              "formula_instructions"})
      .facts({"architecture", "sm_count", "shared_per_block", "shared_per_sm", "l2_bytes", "clock_mhz", "gb_per_s"})
      .require("workspace >= 0", "the copied images do not fit in the problem's workspace")
      // The compiler overlaps the elements of a long formula, and each then holds several values.
      .let("formula_registers", "clamp(formula_instructions - 28, 0, 96)");
}

void declare_product(Space& space) {
  declare_product_facts(space);
  space.choose("swap", {0, 1})
      .require("not (swap and scatters)", "a scattered output cannot be swapped")
      .let("rows", "max(1, where(swap, n, m))")
      .let("columns", "max(1, where(swap, m, n))");
}

Values product_facts(const v1::Problem& problem, const Product& product, const v1::Device& device) {
  const auto total_bytes = [](const Matrix& matrix) {
    const double batches = matrix.batch_stride == 0 ? 1 : static_cast<double>(matrix.batch);
    const double elements = batches * static_cast<double>(matrix.rows) * static_cast<double>(matrix.columns);
    return static_cast<int64_t>(std::min(elements, 1e17)) * matrix.element_bytes();
  };
  return {
      {"m", product.output.rows},
      {"n", product.output.columns},
      {"k", product.left.columns},
      {"batch", std::max<int64_t>(1, product.output.batch)},
      {"taps", 1},
      {"work_percent", 100},
      {"element_bytes", product.left.element_bytes()},
      {"output_bytes", product.output.element_bytes()},
      {"is_integer", is_integer(product.left.dtype)},
      {"tf32", problem.tf32()},
      {"d_by_column", product.output.row_stride == 1 && product.output.column_stride != 1 && !product.output.row_steps},
      {"scatters", product.output.table.has_value()},
      {"a_total_bytes", total_bytes(product.left)},
      {"b_total_bytes", total_bytes(product.right)},
      {"traffic_bytes", static_cast<int64_t>(std::min(traffic_bytes_of(problem), 1e18))},
      {"formula_instructions", formula_instructions(problem)},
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
