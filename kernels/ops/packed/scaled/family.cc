#include <fmt/core.h>

#include "core/problem/gemm/packing.h"
#include "kernels/mainloop/sm90/space.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/rounding/rounding.h"
#include "kernels/ops/packed/scaled/arguments.h"
#include "kernels/ops/packed/strips.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kScaledHeader = "kernels/ops/packed/scaled/kernel.cuh";

struct ScaledProduct {
  ScaledProduct(const v1::Problem& problem, Scratch& scratch)
      : work{packed_product(problem, whole_of(problem.gemm()))} {
    const ScaledRows rounded = round_activations(work.product.left, 90, scratch);
    work.product.left = rounded.codes;
    work.product.right.dtype = rounded.codes.dtype;
    work.a = matrix_operand(rounded.codes, scratch);
    scales = rounded.scales;
  }

  HopperProduct work;  ///< Its `b` has no map: bind_scaled_weights() makes that.
  Matrix scales;
};

Space scaled_space(std::string_view products) {
  Space space = declare_packed_facts();
  space.require("is_rounded", "it takes only rounded activations");
  space =
      hopper_space(std::move(space),
                   {.products = products,
                    .least_stage_bytes =
                        "all_left_bytes + all_right_bytes + round_up(round_up(4 * slabs * where(swap, tile_n, tile_m),"
                        " 128) + products * round_up(where(swap, tile_m, tile_n) // 16 * slabs * (panel_bytes -"
                        " 2048), 128), 1024)",
                    .trims_edges = "1",
                    .operand_registers = "where(shares_scales and not swap, tile_n // 20, tile_n // 4)"});
  space.require("where(swap, left_rows, tile_n // cluster_m) % 16 == 0", "a block must load whole strips of 16 outputs")
      .let("token_scales_bytes", "4 * slabs * where(swap, tile_n, tile_m)")
      .let("strips", "where(swap, left_rows, tile_n) // 16")
      .let("weight_scales_bytes", "strips * slabs * (panel_bytes - 2048)");
  return space;
}

Values scaled_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const ScaledProduct scaled(problem, scratch);
  Values facts = hopper_facts(problem, scaled.work, device, scratch.bytes);
  add_packed_facts(problem, facts);
  return facts;
}

void bind_scaled_weights(KernelStep<gpu::ScaledArguments>& step, const v1::Problem& problem, int product,
                         const Point& point) {
  gpu::ScaledArguments& arguments = step.arguments;
  const bool swap = point.is("swap");
  const StageOperand side = stage_operand(point, swap);
  const Strips weights(problem, right_operands_of(problem)[product]);
  const int64_t strips = point["strips"];
  gpu::TmaOperandArguments& operand = product > 0 ? arguments.third : swap ? arguments.left : arguments.right;
  step.bind(product > 0 ? arguments.third_map
            : swap      ? arguments.left_map
                        : arguments.right_map,
            weights.codes_map(strips / side.peers));
  step.bind(arguments.weight_scales_maps[product], weights.scales_map(point["slabs"], strips));
  bind_sharing(operand, side, point);
  operand.slab_bytes = static_cast<gpu::u32>(side.slab_bytes);
  operand.share_rows = static_cast<gpu::u32>(strips / side.peers);
  arguments.weight_scales_offsets[product] =
      static_cast<gpu::u32>(arguments.token_scales_offset + round_up(point["token_scales_bytes"], 128) +
                            product * round_up(point["weight_scales_bytes"], 128));
  arguments.pipeline.loaded_bytes += static_cast<gpu::u32>(strips * point["slabs"] * point["panel_bytes"]);
}

void build_scaled(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const ScaledProduct scaled(problem, scratch);
  const bool swap = point.is("swap");
  KernelStep<gpu::ScaledArguments> step;
  gpu::ScaledArguments& arguments = step.arguments;
  v1::TensorMap token_scales = tensor_map_of(scaled.scales, point["slabs"], swap ? point["tile_n"] : point["tile_m"]);
  token_scales.set_swizzle_bytes(0);
  step.bind(arguments.token_scales_map, token_scales);
  arguments.token_scales_offset = point.u32("all_left_bytes") + point.u32("all_right_bytes");
  arguments.pipeline.loaded_bytes = point.u32("token_scales_bytes");
  for (int product = 0; product < point["products"]; ++product) bind_scaled_weights(step, problem, product, point);
  arguments.third.offset = point.u32("left_bytes") + (swap ? 0 : point.u32("right_bytes"));
  bind_edge_map(step, arguments, scaled.work, point, !swap);
  const std::string config = fmt::format(R"(
  static constexpr auto kFormat = {};
  static constexpr bool kSwaps = {};)",
                                         panel_format_source(problem.gemm().packing()), swap);
  finish_hopper_step(step, arguments, problem, scaled.work, {kScaledHeader, "hopper_scaled", "ScaledArguments", config},
                     point, plan);
}

}  // namespace

OwnFamily hopper_scaled_family(Form form) {
  return {.name = "hopper_scaled",
          .form = form,
          .space = scaled_space(is_gated(form) ? "2" : "1"),
          .revision = revision_of_headers({kScaledHeader, kRoundingHeader}),
          .facts = scaled_facts,
          .predict_us = predict_hopper_us,
          .build = build_scaled};
}

}  // namespace warptune::kernels
