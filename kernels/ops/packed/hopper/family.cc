#include <fmt/core.h>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "kernels/mainloop/sm90/space.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/strips.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPackedHeader = "kernels/ops/packed/hopper/kernel.cuh";

/// Its `b` has no map: bind_weights() makes that.
HopperProduct with_packed_weights(const v1::Problem& problem, Scratch& scratch) {
  const Product product = packed_product(problem, whole_of(problem.gemm()));
  const bool is_k_major = TmaAccess(product.left).k_major;
  return {product, matrix_operand(is_k_major ? product.left : repack(product.left, scratch), scratch)};
}

Space packed_space(std::string_view products) {
  Space space = declare_packed_facts();
  space.require("not is_rounded", "it takes no rounded activations").choose("wgmma", {0, 1});
  space = hopper_space(
      std::move(space),
      {.products = products,
       .trims_edges = "1",
       .is_packed = "1",
       .packed_bytes = "tile_m // 16 * (tile_k // 128) * panel_bytes",
       .operand_registers =
           "where(wgmma, 40 + panel_registers, tile_n // 2 + group_rows // 64 * products * panel_registers)",
       .unpack_clocks = "tile_m * tile_k * products * (4 * pair_instructions + where(wgmma, 3, tile_n // 4)) //"
                        " where(consumers * blocks == 1 or (pingpong and blocks == 1), 450, 750)"});
  space.require("wgmma or tile_n <= 64", "mma.sync takes at most 64 tokens")
      .require("tile_m // cluster_n % 64 == 0", "each block of a cluster must load a multiple of 64 outputs")
      .prefer("wgmma or tile_n <= 32")
      .compiled({"wgmma", "staged", "consumers", "pingpong", "tile_m", "occupancy", "shares", "settle", "dynamic",
                 "tile_k", "tile_n"});
  return space;
}

Values packed_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const HopperProduct work = with_packed_weights(problem, scratch);
  Values facts = hopper_facts(problem, work, device, scratch.bytes);
  add_packed_facts(problem, facts);
  return facts;
}

/// Returns the bytes that TMA writes into a stage.
gpu::u32 bind_weights(KernelStepBase& step, gpu::TensorMap& field, gpu::TmaOperandArguments& arguments,
                      const v1::Problem& problem, int tensor, const Point& point) {
  const StageOperand side = stage_operand(point, true);
  const int64_t strips = point["tile_m"] / kPanelOutputs / side.peers;
  step.bind(field, Strips(problem, tensor).panels_map(point["tile_k"] / kPanelInputs, strips));
  bind_sharing(arguments, side, point);
  arguments.share_rows = static_cast<gpu::u32>(strips);
  return point.u32("packed_bytes");
}

void build_packed(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const HopperProduct work = with_packed_weights(problem, scratch);
  KernelStep<gpu::TrimmedArguments> step;
  gpu::TrimmedArguments& arguments = step.arguments;
  gpu::u32& loaded_bytes = arguments.pipeline.loaded_bytes;
  const std::vector<int> weights = right_operands_of(problem);
  loaded_bytes = bind_weights(step, arguments.left_map, arguments.left, problem, weights[0], point);
  if (weights.size() > 1) {
    loaded_bytes += bind_weights(step, arguments.third_map, arguments.third, problem, weights[1], point);
    arguments.third.offset = point.u32("left_bytes");
  }
  bind_edge_map(step, arguments, work, point, false);
  mark_rows(step, arguments.epilogue, point);
  const std::string config = fmt::format(R"(
  using Element = {};
  static constexpr auto kFormat = {};
  static constexpr bool kUsesWgmma = {};)",
                                         dtype_name(work.product.left.dtype),
                                         panel_format_source(problem.gemm().packing()), point.is("wgmma"));
  finish_hopper_step(step, arguments, problem, work, {kPackedHeader, "hopper_packed", "TrimmedArguments", config},
                     point, plan);
}

}  // namespace

OwnFamily hopper_packed_family(Form form) {
  return {.name = "hopper_packed",
          .form = form,
          .space = packed_space(is_gated(form) ? "2" : "1"),
          .revision = revision_of_headers({kPackedHeader, kRepackHeader}),
          .facts = packed_facts,
          .predict_us = predict_hopper_us,
          .build = build_packed};
}

}  // namespace warptune::kernels
