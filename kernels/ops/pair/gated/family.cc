#include "kernels/mainloop/sm90/space.h"

#include "kernels/family/slices.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kGatedHeader = "kernels/ops/pair/gated/kernel.cuh";

struct GatedProduct {
  GatedProduct(const v1::Problem& problem, Scratch& scratch) : first(matrix_product(Product(problem), scratch)) {
    const Subproblem other = first_product_of(problem);
    Matrix weights = Product(other.problem).right;
    relocate(weights.base, other);
    b2 = matrix_operand(weights, scratch);
  }

  HopperProduct first;
  HopperOperand b2;
};

Space gated_space() {
  Space space;
  space.facts({"has_like_weights"})
      .require("has_like_weights", "b and b2 must both be row-major, or both column-major");
  return hopper_space(std::move(space), {.products = "2"});
}

Values gated_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const GatedProduct work(problem, scratch);
  Values facts = hopper_facts(problem, work.first, device, scratch.bytes);
  facts["has_like_weights"] = work.first.b.k_major == work.b2.k_major;
  facts["b_total_bytes"] *= 2;
  return facts;
}

void build_gated(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const GatedProduct work(problem, scratch);
  KernelStep<gpu::HopperArguments> step;
  gpu::HopperArguments& arguments = step.arguments;
  const bool swap = point.is("swap");
  arguments.pipeline.loaded_bytes =
      bind_operand(step, arguments.third_map, arguments.third, work.b2, stage_operand(point, swap), point);
  arguments.third.offset = point.u32("left_bytes") + (swap ? 0 : point.u32("right_bytes"));
  mark_rows(step, arguments.epilogue, point);
  finish_hopper_step(step, arguments, problem, work.first, {kGatedHeader, "hopper_gated", "HopperArguments"}, point,
                     plan);
}

}  // namespace

OwnFamily hopper_gated_family() {
  return {.name = "hopper_gated",
          .form = Form::kGated,
          .space = gated_space(),
          .revision = revision_of_headers({kGatedHeader, kRepackHeader}),
          .facts = gated_facts,
          .predict_us = predict_hopper_us,
          .build = build_gated};
}

}  // namespace warptune::kernels
