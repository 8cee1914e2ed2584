#include "kernels/gemm/hopper/family.h"

#include "kernels/catalog/device_code.h"
#include "kernels/gemm/hopper/panels.h"
#include "kernels/gemm/hopper/step.h"
#include "kernels/gemm/parts.h"
#include "kernels/problem/problem.h"

namespace warptune::kernels {
namespace {

const std::string& hopper_header() {
  static const std::string kText = pasted_header("kernels/gemm/hopper/kernel.cuh");
  return kText;
}

HopperProduct hopper_product(const v1::Problem& problem, const Panel& panel, Scratch& scratch) {
  const Product product(problem, panel);
  return {product, matrix_operand(product.left, scratch), matrix_operand(product.right, scratch)};
}

Values panel_facts(const v1::Problem& problem, const v1::Device& device, const Panel& panel) {
  Scratch scratch;
  const HopperProduct work = hopper_product(problem, panel, scratch);
  Values facts = hopper_facts(problem, work, device, scratch.bytes);
  const int64_t elements = panel.batches.count * panel.rows.count * panel.columns.count;
  if (const int64_t all = element_count(output_of(problem)); elements < all) {
    facts["work_percent"] = std::lround(100 * static_cast<double>(all) / static_cast<double>(elements));
    facts["traffic_bytes"] = facts["a_total_bytes"] + facts["b_total_bytes"] + elements * facts["output_bytes"];
  }
  return facts;
}

Values hopper_gemm_facts(const v1::Problem& problem, const v1::Device& device) {
  return panel_facts(problem, device, panels_of(problem).front());
}

void build_hopper_gemm(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  WorkspaceReuse reuse(plan);
  for (const Panel& panel : panels_of(problem)) {
    reuse.rewind();
    build_part(family_named("hopper_gemm", problem), panel_facts(problem, device, panel), parse_config(point.config()),
               [&](const Point& own) {
                 Scratch scratch{&plan};
                 KernelStep<gpu::HopperArguments> step;
                 finish_hopper_step(step, step.arguments, problem, hopper_product(problem, panel, scratch),
                                    {hopper_header(), "hopper_gemm", "HopperArguments"}, own, plan);
               });
  }
  reuse.finish();
}

}  // namespace

Family hopper_gemm_family() {
  return {.name = "hopper_gemm",
          .form = Form::kGemm,
          .space = hopper_space(),
          .revision = revision_of_code(formula_library() + hopper_header() + repack_header()),
          .facts = hopper_gemm_facts,
          .predict_us = predict_hopper_us,
          .build = build_hopper_gemm};
}

}  // namespace warptune::kernels
