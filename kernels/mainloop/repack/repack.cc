#include "kernels/mainloop/repack/repack.h"

#include <fmt/core.h>

#include "kernels/family/device_code.h"
#include "kernels/mainloop/repack/arguments.h"

namespace warptune::kernels {
namespace {

/// Rows on whole L2 lines load faster, but short ones would be mostly padding.
int64_t repacked_pitch_bytes(const Matrix& matrix) {
  const int64_t bytes = matrix.columns * matrix.element_bytes();
  return round_up(bytes, bytes >= 1024 ? 128 : 16);
}

int64_t distinct_batches(const Matrix& matrix) { return matrix.batch_stride == 0 ? 1 : matrix.batch; }

}  // namespace

v1::Address Scratch::reserve(double size) {
  const int64_t rounded = round_up(static_cast<int64_t>(std::min(size, 1e18)), kWorkspaceAlignment);
  bytes += rounded;
  return plan == nullptr ? v1::Address() : reserve_scratch(*plan, rounded);
}

Matrix repack(const Matrix& matrix, Scratch& scratch) {
  const int64_t pitch = repacked_pitch_bytes(matrix) / matrix.element_bytes();
  Matrix copy = matrix;
  copy.base = scratch.reserve(static_cast<double>(distinct_batches(matrix) * matrix.rows) *
                              static_cast<double>(repacked_pitch_bytes(matrix)));
  copy.offset = 0;
  copy.batch_stride = distinct_batches(matrix) == 1 ? 0 : matrix.rows * pitch;
  copy.row_stride = pitch;
  copy.column_stride = 1;
  if (scratch.plan == nullptr) return copy;

  const int64_t row_tiles = ceil_div(matrix.rows, gpu::kRepackTile);
  const int64_t column_tiles = ceil_div(matrix.columns, gpu::kRepackTile);
  KernelStep<gpu::RepackArguments> step;
  bind_view(step, step.arguments.from, matrix);
  bind_view(step, step.arguments.to, copy);
  step.arguments.rows = static_cast<gpu::u32>(matrix.rows);
  step.arguments.columns = static_cast<gpu::u32>(matrix.columns);
  step.arguments.row_tiles = gpu::Divisor::of(static_cast<gpu::u32>(row_tiles));
  step.arguments.column_tiles = gpu::Divisor::of(static_cast<gpu::u32>(column_tiles));
  step.set_geometry(distinct_batches(matrix) * row_tiles * column_tiles, gpu::kRepackThreads);
  step.step().set_dependent_launch(true);

  const bool transposes = matrix.row_stride != 0 && matrix.row_stride < matrix.column_stride;
  add_kernel_step(step,
                  {.headers = {kRepackHeader},
                   .function = "repack",
                   .template_arguments = fmt::format("u{}, {}", 8 * matrix.element_bytes(), transposes),
                   .arguments_type = "RepackArguments",
                   .launch_bounds = "kRepackThreads",
                   .is_grid_constant = false},
                  90, *scratch.plan);
  return copy;
}

}  // namespace warptune::kernels
