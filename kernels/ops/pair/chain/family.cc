#include "kernels/mainloop/sm90/space.h"

#include <fmt/core.h>

#include "kernels/family/slices.h"
#include "kernels/ops/conv/hopper/step.h"
#include "kernels/ops/conv/unfold/unfold.h"
#include "kernels/ops/families.h"
#include "kernels/ops/pair/chain/arguments.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kChainHeader = "kernels/ops/pair/chain/kernel.cuh";

/// The first product's tile is the Hopper main loop's, with all the hidden columns.
Space chain_space(Space space) {
  space.facts({"hidden", "outputs", "third_k_major", "is_16_bit", "is_one_product"})
      .require("is_16_bit", "only f16 and bf16 pass from one wgmma to the next in registers")
      .require("is_one_product", "the first convolution has groups, or takes several launches")
      .require("0 < hidden <= 256", "hidden must be from 1 to 256")
      .require("outputs > 0", "the product is empty")
      .let("depth", "round_up(hidden, 16)")
      .choose("chunk_n", {16, 32, 64, 128})
      .prefer("where(chunk_n < 64, outputs <= chunk_n, chunk_n < outputs + 64)")
      .let("chunk_slab_rows", "where(third_k_major, chunk_n, depth)")
      .let("chunk_bytes", "128 * chunk_slab_rows * ceil_div(where(third_k_major, depth, chunk_n), 64)");
  space = hopper_space(std::move(space),
                       {.held_columns = "tile_n // 2 + max(tile_n, chunk_n)",
                        .store_n = "chunk_n",
                        .stored_columns = "outputs + hidden // 2",
                        .least_stage_bytes = "chunk_bytes",
                        .further_clocks = "ceil_div(outputs, chunk_n) * (tile_m * depth * chunk_n // 2048 + 250)",
                        .walks_windows = "taps > 1"});
  space
      .require("tile_n == depth and not swap and not pingpong and not shares and cluster_n == 1",
               "tile_n must be hidden, rounded up to 16, with no swap, pingpong, split, stream or cluster_n")
      .require("chunk_slab_rows % (8 * cluster_m) == 0", "the cluster cannot share a chunk in eights of rows")
      .compiled({"staged", "consumers", "tile_m", "occupancy", "dynamic", "tile_k", "chunk_n"});
  return space;
}

/// What follows the first product's multiplication, with addresses in the chain's own tensors.
struct ChainTail {
  ChainTail(const v1::Problem& chain, Scratch& scratch)
      : first(first_product_of(chain)),
        second(second_product_of(chain)),
        activation(placed_product(first)),
        product(placed_product(second)),
        weights(matrix_operand(product.right, scratch)) {
    // The intermediate stays in registers, so it takes no workspace.
    first.problem.set_workspace_bytes(chain.workspace_bytes());
  }

  static Product placed_product(const Subproblem& part) {
    const v1::Problem& problem = part.problem;
    Product product = problem.has_gemm() ? Product(problem) : product_of(problem, correlations_of(problem).front());
    if (problem.has_conv()) {
      product.right.row_stride = operand_of(problem, OperandRole::kRight).strides(0);
      product.right.column_stride = *operand_of(problem, OperandRole::kRight).strides().rbegin();
    }
    relocate(product.right.base, part);
    if (part.places[2].tensor) relocate(product.output.base, part);
    for (Matrix& operand : product.operands) relocate(operand.base, part);
    return product;
  }

  Subproblem first, second;
  Product activation, product;
  HopperOperand weights;
};

/// Turns the facts of the first product into those of the chain.
Values chain_facts(Values facts, const v1::Problem& chain, const ChainTail& tail, const v1::Device& device) {
  Values last = hopper_facts(tail.second.problem, {tail.product}, device, 0);
  for (const char* name : {"store_path_plain", "output_bytes", "staged_bytes_plain"}) facts[name] = last[name];
  const int64_t activation_registers = EpilogueNeeds(tail.activation, 4, Fetching::kHeld).registers;
  facts["masks_sums"] = 0;  // A chain computes every tile.
  for (const char* name : {"epilogue_registers_plain", "staged_registers_plain"})
    facts[name] = std::max(last[name], activation_registers);
  facts["formula_instructions"] = std::max(facts["formula_instructions"], last["formula_instructions"]);
  facts["traffic_bytes"] = product_facts(chain, tail.product, device)["traffic_bytes"];
  facts.insert({{"hidden", last["k"]},
                {"outputs", last["n"]},
                {"third_k_major", tail.weights.k_major},
                {"is_16_bit", last["element_bytes"] == 2},
                {"is_one_product", true}});
  return facts;
}

/// `config` is the first product's part of the Config.
void finish_chain_step(KernelStep<gpu::ChainArguments>& step, const ChainTail& tail, const HopperProduct& first,
                       std::string_view function, std::string config, const Point& point, Plan& plan) {
  gpu::HopperArguments& hopper = step.arguments.first;
  const StageOperand chunk{.slab_rows = point["chunk_slab_rows"],
                           .slab_bytes = point["chunk_slab_rows"] * gpu::kSlabRowBytes,
                           .tile_bytes = point["chunk_bytes"],
                           .peers = point["cluster_m"],
                           .peer_step = 1,
                           .readers = 1,
                           .is_larger = false};
  step.arguments.chunk_bytes = bind_operand(step, hopper.third_map, hopper.third, tail.weights, chunk, point);
  bind_epilogue(step, step.arguments.activation, tail.first.problem, tail.activation);

  const v1::DataType type = tail.product.right.dtype;
  config +=
      fmt::format(R"(
  using Between = Activation;
  static constexpr int kChunkN = {};
  static constexpr bool kThirdKMajor = {};{})",
                  point["chunk_n"], tail.weights.k_major,
                  wgmma_function({static_cast<int>(point["chunk_n"]), type, type, true, tail.weights.k_major, true}));
  KernelText text{kChainHeader, function, "ChainArguments", std::move(config)};
  text.other_formula = formula_source("Activation", tail.first.problem, tail.activation, Fetching::kHeld);
  finish_hopper_step(step, hopper, tail.second.problem, {tail.product, first.a, first.b}, text, point, plan);
}

// The first product's operands have the same positions in the chain as in its own problem.

Values gemm_chain_facts(const v1::Problem& chain, const v1::Device& device) {
  Scratch scratch;
  const ChainTail tail(chain, scratch);
  const HopperProduct first = matrix_product(Product(tail.first.problem), scratch);
  return chain_facts(hopper_facts(tail.first.problem, first, device, scratch.bytes), chain, tail, device);
}

void build_gemm_chain(const v1::Problem& chain, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const ChainTail tail(chain, scratch);
  KernelStep<gpu::ChainArguments> step;
  finish_chain_step(step, tail, matrix_product(Product(tail.first.problem), scratch), "hopper_gemm_chain", "", point,
                    plan);
}

Values conv_chain_facts(const v1::Problem& chain, const v1::Device& device) {
  Scratch scratch;
  const ChainTail tail(chain, scratch);
  const HopperLowering lowering(tail.first.problem, device, scratch);
  Values facts = hopper_part_facts(tail.first.problem, device, lowering, lowering.parts().front(), scratch.bytes);
  facts["is_one_product"] = lowering.parts().size() == 1 && chain.conv().groups() == 1;
  return chain_facts(std::move(facts), chain, tail, device);
}

void build_conv_chain(const v1::Problem& chain, const v1::Device& device, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const ChainTail tail(chain, scratch);
  const HopperLowering lowering(tail.first.problem, device, scratch);
  const auto [first, as_loaded] = lowering.lower(lowering.parts().front(), scratch);
  KernelStep<gpu::ChainArguments> step;
  finish_chain_step(step, tail, first, "hopper_conv_chain", bind_windows(step.arguments.first.im2col, as_loaded, point),
                    point, plan);
}

}  // namespace

OwnFamily hopper_gemm_chain_family() {
  return {.name = "hopper_gemm_chain",
          .form = Form::kGemmChain,
          .space = chain_space({}),
          .revision = revision_of_headers({kChainHeader, kRepackHeader}),
          .facts = gemm_chain_facts,
          .predict_us = predict_hopper_us,
          .build = build_gemm_chain};
}

OwnFamily hopper_conv_chain_family() {
  return {.name = "hopper_conv_chain",
          .form = Form::kConvChain,
          .space = chain_space(window_space()),
          .revision = revision_of_headers({kChainHeader, kRepackHeader, kUnfoldHeader}),
          .facts = conv_chain_facts,
          .predict_us = predict_hopper_us,
          .build = build_conv_chain};
}

}  // namespace warptune::kernels
