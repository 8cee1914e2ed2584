#include "kernels/ops/packed/rows/rows.h"

#include "core/problem/gemm/packing.h"
#include "kernels/family/device_code.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/rows/arguments.h"
#include "kernels/ops/packed/strips.h"

namespace warptune::kernels {

ScaledRows copy_weight_rows(const v1::Problem& problem, int architecture, Scratch& scratch) {
  const PackedShape shape(problem.gemm());
  ScaledRows rows(shape.outputs, shape.panels, scratch);
  if (scratch.plan == nullptr) return rows;

  const int64_t count = shape.strips * shape.panels;
  KernelStep<gpu::WeightRowsArguments> step;
  gpu::WeightRowsArguments& arguments = step.arguments;
  step.bind(arguments.first_panel, Strips(problem, 1).base);
  arguments.panels = gpu::Divisor::of(static_cast<gpu::u32>(shape.panels));
  arguments.count = static_cast<gpu::u32>(count);
  arguments.outputs = static_cast<gpu::u32>(shape.outputs);
  step.bind(arguments.codes, rows.codes.base);
  step.bind(arguments.scales, rows.scales.base);
  arguments.scales_pitch = static_cast<gpu::u32>(rows.scales.row_stride);
  step.set_geometry(ceil_div(count, gpu::kWeightRowsWarps), int64_t{32} * gpu::kWeightRowsWarps);
  step.step().set_dependent_launch(architecture >= 90);
  add_kernel_step(step,
                  {.headers = {"kernels/ops/packed/rows/kernel.cuh"},
                   .function = "copy_weight_rows",
                   .template_arguments = panel_format_source(problem.gemm().packing()),
                   .arguments_type = "WeightRowsArguments",
                   .launch_bounds = "32 * kWeightRowsWarps"},
                  architecture, *scratch.plan);
  return rows;
}

}  // namespace warptune::kernels
