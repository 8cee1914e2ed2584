#include "kernels/mainloop/sm90/space.h"

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/as_product.h"
#include "kernels/ops/conv/fill/fill.h"
#include "kernels/ops/conv/hopper/step.h"
#include "kernels/ops/conv/unfold/unfold.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kHopperConvHeader = "kernels/ops/conv/hopper/kernel.cuh";

Space hopper_conv_space() {
  Space space = window_space();
  space.facts({"is_gemm"}).prefer("not is_gemm");
  space = hopper_space(std::move(space), {.walks_windows = "taps > 1"});
  space
      .require("not sums_pixels or (tile_n % 64 == 0 and not swap)",
               "a weight gradient takes whole slabs of channels, unswapped")
      .require("sums_pixels or batch == 1 or k % tile_k == 0", "tile_k must divide a group's channels");
  return space;
}

/// Whether hopper_gemm computes it from the tensors as they lie, and with tiles as full.
bool is_plain_gemm(const v1::Problem& problem) {
  const std::optional<Product> product = conv_as_product(problem);
  return product && product->indexing.batch == problem.conv().groups() && !TmaAccess(product->left).needs_repack &&
         !TmaAccess(product->right).needs_repack;
}

Values hopper_conv_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const HopperLowering lowering(problem, device, scratch);
  Values facts = hopper_part_facts(problem, device, lowering, largest_of(lowering.parts()), scratch.bytes);
  facts["is_gemm"] = is_plain_gemm(problem);
  return facts;
}

void build_hopper_part(const v1::Problem& problem, const HopperLowering& lowering, const Correlation& part,
                       const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const auto [work, as_loaded] = lowering.lower(part, scratch);
  KernelStep<gpu::HopperConvArguments> step;
  const std::string config = bind_windows(step.arguments.im2col, as_loaded, point);
  finish_hopper_step(step, step.arguments, problem, work,
                     {kHopperConvHeader, "hopper_conv", "HopperConvArguments", config}, point, plan);
}

void build_hopper_conv(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  fill_unreached(problem, device, Reach::kPhases, plan);
  Scratch scratch{&plan};
  const HopperLowering lowering(problem, device, scratch);
  build_in_turn(plan, lowering.parts(), [&](const Correlation& part) {
    if (part.taps() == 0) return;
    Values facts = hopper_part_facts(problem, device, lowering, part, scratch.bytes);
    facts["is_gemm"] = 0;
    const Point own = closest_point(family_made_by<hopper_conv_family>(), facts, point.config());
    build_hopper_part(problem, lowering, part, own, plan);
  });
}

}  // namespace

OwnFamily hopper_conv_family() {
  return {.name = "hopper_conv",
          .form = Form::kConv,
          .space = hopper_conv_space(),
          .revision = revision_of_headers({kHopperConvHeader, kRepackHeader, kUnfoldHeader}),
          .facts = hopper_conv_facts,
          .predict_us = predict_hopper_us,
          .build = build_hopper_conv};
}

}  // namespace warptune::kernels
