#include "kernels/ops/packed/rounding/rounding.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "kernels/family/device_code.h"
#include "kernels/ops/packed/rounding/arguments.h"

namespace warptune::kernels {
namespace {

Matrix reserve_matrix(v1::DataType dtype, int64_t rows, int64_t columns, int64_t pitch, Scratch& scratch) {
  const double bytes = static_cast<double>(rows) * static_cast<double>(pitch * dtype_bytes(dtype));
  return {.base = scratch.reserve(bytes),
          .dtype = dtype,
          .rows = rows,
          .columns = columns,
          .row_stride = pitch,
          .column_stride = 1};
}

}  // namespace

ScaledRows::ScaledRows(int64_t rows, int64_t groups, Scratch& scratch)
    : codes(reserve_matrix(v1::DATA_TYPE_E4M3, rows, groups * kPanelInputs, groups * kPanelInputs, scratch)),
      scales(reserve_matrix(v1::DATA_TYPE_F32, groups, rows, round_up(rows, 4), scratch)) {}

ScaledRows round_activations(const Matrix& activations, int architecture, Scratch& scratch) {
  const int64_t rows = activations.rows, groups = ceil_div(activations.columns, kPanelInputs);
  ScaledRows rounded(rows, groups, scratch);
  if (scratch.plan == nullptr || rows * groups == 0) return rounded;

  KernelStep<gpu::RoundingArguments> step;
  gpu::RoundingArguments& arguments = step.arguments;
  bind_view(step, arguments.activations, activations);
  arguments.depth = static_cast<gpu::u32>(activations.columns);
  arguments.groups = gpu::Divisor::of(static_cast<gpu::u32>(groups));
  arguments.count = static_cast<gpu::u32>(rows * groups);
  step.bind(arguments.codes, rounded.codes.base);
  step.bind(arguments.scales, rounded.scales.base);
  arguments.scales_pitch = static_cast<gpu::u32>(rounded.scales.row_stride);
  step.set_geometry(ceil_div(rows * groups * gpu::kThreadsInGroup, gpu::kRoundingThreads), gpu::kRoundingThreads);
  step.step().set_dependent_launch(architecture >= 90);
  const bool has_vectors = activations.has_rows_aligned_to(16) && activations.columns % 16 == 0;
  add_kernel_step(step,
                  {.headers = {kRoundingHeader},
                   .function = "round_activations",
                   .template_arguments = fmt::format("{}, {}", dtype_name(activations.dtype), has_vectors),
                   .arguments_type = "RoundingArguments",
                   .launch_bounds = "kRoundingThreads"},
                  architecture, *scratch.plan);
  return rounded;
}

}  // namespace warptune::kernels
