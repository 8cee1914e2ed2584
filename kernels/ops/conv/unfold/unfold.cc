#include "kernels/ops/conv/unfold/unfold.h"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/family/device_code.h"
#include "kernels/ops/conv/unfold/arguments.h"

namespace warptune::kernels {

namespace {

/// A GPU holds about this many threads at once. In a larger copy, each thread takes several rows.
constexpr int64_t kBusyThreads = 1 << 17;

int padded_axes(const Window& window) {
  int axes = 0;
  for (int axis = 0; axis < 3; ++axis) axes |= window.is_padded(axis) ? 1 << axis : 0;
  return axes;
}

}  // namespace

Matrix unfold(const Window& window, Scratch& scratch) {
  Matrix copy{.dtype = window.first.dtype,
              .rows = count_of(window.outer),
              .columns = count_of(window.inner),
              .column_stride = 1};
  const int64_t vectors = ceil_div(copy.columns * copy.element_bytes(), 16);
  copy.row_stride = 16 * vectors / copy.element_bytes();
  copy.base = scratch.reserve(16 * static_cast<double>(vectors) * static_cast<double>(copy.rows));
  if (scratch.plan == nullptr) return copy;

  const int64_t row_step = ceil_div(copy.rows, std::clamp<int64_t>(copy.rows * vectors / kBusyThreads, 1, 16));
  KernelStep<gpu::UnfoldArguments> step;
  bind_window(step, step.arguments.from, window);
  step.bind(step.arguments.to, copy.base);
  step.arguments.rows = static_cast<gpu::u32>(copy.rows);
  step.arguments.columns = static_cast<gpu::u32>(copy.columns);
  step.arguments.vectors = gpu::Divisor::of(static_cast<gpu::u32>(vectors));
  step.arguments.row_step = static_cast<gpu::u32>(row_step);
  step.set_geometry(ceil_div(row_step * vectors, gpu::kUnfoldThreads), gpu::kUnfoldThreads);
  step.step().set_dependent_launch(true);

  add_kernel_step(step,
                  {.headers = {kUnfoldHeader},
                   .function = "unfold",
                   .template_arguments = fmt::format("u{}, {}", 8 * copy.element_bytes(), padded_axes(window)),
                   .arguments_type = "UnfoldArguments",
                   .launch_bounds = "kUnfoldThreads"},
                  90, *scratch.plan);
  return copy;
}

}  // namespace warptune::kernels
