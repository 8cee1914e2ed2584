#include <fmt/core.h>

#include "kernels/family/device_code.h"
#include "kernels/family/slices.h"
#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/conv/gather/arguments.h"
#include "kernels/ops/conv/window.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kGatherHeader = "kernels/ops/conv/gather/kernel.cuh";

void add_gather_step(const v1::Problem& problem, const v1::Device& device, const v1::Address& to, Plan& plan) {
  const Window window = plain_window(correlations_of(problem).front().input, problem.conv().c());
  const int64_t pixels = count_of(window.outer), channels = window.inner[0], bytes = window.first.element_bytes();
  if (pixels == 0 || channels == 0) return;
  const int64_t vector = widest_copy(window.runs()), pixel_step = ceil_div(pixels, gpu::kGatherPixels);

  KernelStep<gpu::GatherArguments> step;
  bind_window(step, step.arguments.from, window);
  step.bind(step.arguments.to, to);
  step.arguments.pitch = round_up(channels * bytes, 16) / bytes;
  step.arguments.pixels = static_cast<gpu::u32>(pixels);
  step.arguments.pixel_step = static_cast<gpu::u32>(pixel_step);
  step.arguments.vectors = gpu::Divisor::of(static_cast<gpu::u32>(channels / vector));
  step.set_geometry(ceil_div(pixel_step * (channels / vector), gpu::kGatherThreads), gpu::kGatherThreads);
  step.step().set_dependent_launch(device.architecture() >= 90);

  add_kernel_step(step,
                  {.headers = {kGatherHeader},
                   .function = "gather",
                   .template_arguments = fmt::format("u{}, {}", 8 * bytes, vector),
                   .arguments_type = "GatherArguments",
                   .launch_bounds = "kGatherThreads"},
                  device.architecture(), plan);
}

Values gathering_facts(const OwnFamily& dense, const v1::Problem& problem, const v1::Device& device) {
  const Slices slices(problem, after_gathering);
  const Subproblem part = after_gathering(slices.largest());
  Values facts = dense.facts(part.problem, device);
  facts["work_percent"] *= slices.count();
  facts["traffic_bytes"] += 2 * part.intermediate_bytes;
  if (!slices.fit()) facts["workspace"] = -1;
  return facts;
}

}  // namespace

OwnFamily with_gathering(const OwnFamily& dense) {
  OwnFamily family = dense;
  family.revision = revision_of_code(dense.revision + pasted_header(kGatherHeader));
  family.facts = [dense](const v1::Problem& problem, const v1::Device& device) {
    return problem.conv().has_gather() ? gathering_facts(dense, problem, device) : dense.facts(problem, device);
  };
  family.build = [dense](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
    if (!problem.conv().has_gather()) return dense.build(problem, device, point, plan);
    Slices(problem, after_gathering).build(plan, [&](const v1::Problem& slice, const v1::Address& copy) {
      add_gather_step(slice, device, copy, plan);
      build_subproblem(dense, after_gathering(slice), copy, device, point.config(), plan);
    });
  };
  return family;
}

}  // namespace warptune::kernels
