#include "kernels/ops/packed/rounding/rounding.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "kernels/family/device_code.h"
#include "kernels/ops/packed/rounding/arguments.h"

namespace warptune::kernels {

RoundedActivations round_activations(const Matrix& activations, int architecture, Scratch& scratch) {
  const int64_t rows = activations.rows, groups = ceil_div(activations.columns, kPanelInputs);
  const auto dense = [&](v1::DataType dtype, int64_t lines, int64_t length, int64_t pitch) {
    const double bytes = static_cast<double>(lines) * static_cast<double>(pitch * dtype_bytes(dtype));
    return Matrix{.base = scratch.reserve(bytes),
                  .dtype = dtype,
                  .rows = lines,
                  .columns = length,
                  .row_stride = pitch,
                  .column_stride = 1};
  };
  RoundedActivations rounded{dense(v1::DATA_TYPE_E4M3, rows, groups * kPanelInputs, groups * kPanelInputs),
                             dense(v1::DATA_TYPE_F32, groups, rows, round_up(rows, 4))};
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
