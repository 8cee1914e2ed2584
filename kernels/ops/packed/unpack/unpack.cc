#include "kernels/ops/packed/unpack/unpack.h"

#include <fmt/core.h>

#include "core/problem/dtype.h"
#include "kernels/family/device_code.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/unpack/arguments.h"

namespace warptune::kernels {

void add_unpack_step(const Strips& weights, Range strips, Range panels, v1::DataType dtype, const v1::Address& unpacked,
                     int architecture, Plan& plan) {
  const int64_t count = strips.count * panels.count;
  if (count == 0) return;
  v1::Address first_panel = weights.base;
  first_panel.set_byte_offset(strips.first * weights.strip_bytes() + panels.first * PanelLayout(weights.packing).bytes);
  KernelStep<gpu::UnpackArguments> step;
  step.bind(step.arguments.first_panel, first_panel);
  step.arguments.strip_bytes = weights.strip_bytes();
  step.arguments.panels = gpu::Divisor::of(static_cast<gpu::u32>(panels.count));
  step.arguments.count = static_cast<gpu::u32>(count);
  step.bind(step.arguments.weights, unpacked);
  step.set_geometry(ceil_div(count, gpu::kUnpackWarps), int64_t{32} * gpu::kUnpackWarps);
  step.step().set_dependent_launch(architecture >= 90);
  add_kernel_step(step,
                  {.headers = {kUnpackHeader},
                   .function = "unpack",
                   .template_arguments = fmt::format("{}, {}", dtype_name(dtype), panel_format_source(weights.packing)),
                   .arguments_type = "UnpackArguments",
                   .launch_bounds = "32 * kUnpackWarps"},
                  architecture, plan);
}

}  // namespace warptune::kernels
