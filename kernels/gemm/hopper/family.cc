#include "kernels/gemm/hopper/family.h"

#include "kernels/catalog/device_code.h"
#include "kernels/gemm/hopper/step.h"

namespace warptune::kernels {
namespace {

const std::string& hopper_header() {
  static const std::string kText = pasted_header("kernels/gemm/hopper/kernel.cuh");
  return kText;
}

HopperProduct hopper_product(const v1::Problem& problem, Scratch& scratch) {
  const Product product(problem);
  return {product, matrix_operand(product.left, scratch), matrix_operand(product.right, scratch)};
}

Values hopper_gemm_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const HopperProduct work = hopper_product(problem, scratch);
  return hopper_facts(problem, work, device, scratch.bytes);
}

void build_hopper_gemm(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  KernelStep<gpu::HopperArguments> step;
  finish_hopper_step(step, step.arguments, problem, hopper_product(problem, scratch),
                     {hopper_header(), "hopper_gemm", "HopperArguments"}, point, plan);
}

}  // namespace

Family hopper_gemm_family() {
  return {.name = "hopper_gemm",
          .operation = v1::Problem::kGemm,
          .space = hopper_space(),
          .revision = revision_of_code(formula_library() + hopper_header() + repack_header()),
          .facts = hopper_gemm_facts,
          .predict_us = predict_hopper_us,
          .build = build_hopper_gemm};
}

}  // namespace warptune::kernels
