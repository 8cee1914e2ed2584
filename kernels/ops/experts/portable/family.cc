#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "kernels/epilogue/formula.h"
#include "kernels/ops/experts/portable/arguments.h"
#include "kernels/ops/experts/product.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/rounding/rounding.h"
#include "kernels/ops/packed/unpack/unpack.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPortableExpertsHeader = "kernels/ops/experts/portable/kernel.cuh";

Space portable_experts_space() {
  Space space = declare_grouped_facts();
  space.facts({"along_k", "has_pairs"})
      .choose("tile_m", {16, 32, 64})
      .choose("warps", {1, 2, 4, 8, 16})
      .choose("tile_n", {8, 16, 32})
      .let("panels", "products * tile_m // 16")
      .let("terms", "where(along_k, largest_group, k)")
      .let(
          "registers",
          "panels * (tile_n // 2 + where(is_packed, panel_registers + 8, 44)) + where(has_pairs, 56, 96) + 2 * tile_n +"
          " formula_registers")
      .require("registers <= min(248, 2048 // warps)", "the tile does not fit in the registers")
      .require("4 * warps * tile_n * (16 * panels + 4) + table_bytes + 1024 <= 49152",
               "the warps' sums do not fit in shared memory")
      .prefer("tile_m < n + 16 and tile_n < 2 * where(along_k, m, largest_group) + 8 and 128 * warps < terms + 256")
      .let("row_tiles", "ceil_div(m, tile_n)")
      .require("not along_k or experts * row_tiles <= 2147483647 // max(1, ceil_div(n, tile_m))",
               "it would have more than 2^31 blocks")
      .let("blocks", "clamp(2048 // (round_up(registers, 8) * warps), 1, 16)")
      .compiled({"tile_m", "warps", "tile_n"});
  return space;
}

/// Whether two neighbouring terms of a row can be loaded as one. Groups that divide the sum may start anywhere.
bool has_pairs_of_terms(const v1::Problem& problem, const Matrix& operand) {
  return !problem.grouped().along_k() && operand.has_aligned_pairs();
}

bool weights_have_pairs(const v1::Problem& problem, const GroupedProduct& work) {
  return std::ranges::all_of(work.dense, [&](const Matrix& weights) { return has_pairs_of_terms(problem, weights); });
}

Values portable_experts_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const GroupedProduct work(problem, device.architecture(), scratch);
  Values facts = grouped_facts(problem, work, device, scratch.bytes);
  facts["along_k"] = problem.grouped().along_k();
  facts["has_pairs"] = has_pairs_of_terms(problem, work.tokens) && weights_have_pairs(problem, work);
  return facts;
}

double predict_portable_experts_us(const Point& point) {
  constexpr double kLaunchUs = 3, kBytesPerUsPerGb = 750, kLatencyClocks = 1200, kTileClocks = 1500;
  const double panels = point.real("panels"), groups = point.real("tile_n") / 8, warps = point.real("warps");
  const double tiles = point.is("along_k") ? point.real("experts") * point.real("row_tiles") *
                                                 std::ceil(point.real("n") / point.real("tile_m"))
                                           : TileFilling(point, point.real("tile_n")).tiles;
  const double rounds = std::ceil(point.real("k") / (point.is("along_k") ? point.real("experts") : 1) / (128 * warps));
  // A load of four bytes from each of eight rows holds the L1 cache for eight clocks.
  const double row_loads = point.is("has_pairs") ? 128 : 256;
  const double round = warps * (groups * row_loads +
                                panels * (point.is("is_packed") ? 8 * point.real("pair_instructions") : 2 * row_loads));
  const double on_sm = std::ceil(tiles / point.real("sm_count"));
  const double waiting = std::ceil(on_sm / point.real("blocks")) * (rounds * kLatencyClocks + kTileClocks);
  const double busy_us = std::hypot(on_sm * rounds * round, waiting) / point.real("clock_mhz");
  const double memory_us = (point.real("traffic_bytes") + 2 * point.real("other_scratch_bytes")) /
                           (kBytesPerUsPerGb * point.real("gb_per_s"));
  return kLaunchUs + std::hypot(busy_us, memory_us);
}

std::string portable_experts_config(const v1::Problem& problem, const GroupedProduct& work, const Point& point) {
  std::string config = fmt::format(
      R"(
  using Element = {};
  static constexpr int kStrips = {}, kGroups = {}, kWarps = {}, kProducts = {};
  static constexpr bool kAlongK = {}, kIsPacked = {}, kIsRounded = {}, kTokensHavePairs = {}, kWeightsHavePairs = {};)",
      dtype_name(operand_of(problem, OperandRole::kLeft).dtype()), point["tile_m"] / 16, point["tile_n"] / 8,
      point["warps"], point["products"], point.is("along_k"), point.is("is_packed"), point.is("is_rounded"),
      has_pairs_of_terms(problem, work.tokens), weights_have_pairs(problem, work));
  if (point.is("is_packed"))
    config += fmt::format("\n  static constexpr auto kFormat = {};", panel_format_source(packing_of(problem)));
  return config + affine_source(problem);
}

void build_portable_experts(const v1::Problem& problem, const Point& point, Rest rest, Plan& plan) {
  Scratch scratch{&plan};
  const GroupedProduct work(problem, static_cast<int>(point["architecture"]), scratch);
  KernelStep<gpu::PortableExpertsArguments> step;
  gpu::PortableExpertsArguments& arguments = step.arguments;
  bind_grouped(step, arguments.grouped, problem, work, point, rest);
  bind_epilogue(step, arguments.epilogue, problem, work.product);
  for (gpu::View* view = arguments.weights; const Matrix& weights : work.dense) bind_view(step, *view++, weights);
  for (gpu::View* view = arguments.weights; const Strips& weights : work.packed) {
    bind_view(step, *view++,
              {.base = weights.base,
               .batch_stride = weights.between_experts * weights.strip_bytes(),
               .row_stride = weights.strip_bytes()});
  }
  arguments.row_tiles = gpu::Divisor::of(point.u32("row_tiles"));

  const int64_t threads = 32 * point["warps"];
  step.set_geometry(point.is("along_k") ? point["experts"] * point["row_tiles"] * arguments.grouped.output_tiles.value
                                        : std::min(most_tiles(point), point["sm_count"] * point["blocks"]),
                    threads);
  step.step().set_shared_bytes(point.is("along_k") ? 0 : point.u32("table_bytes"));
  step.step().set_dependent_launch(point["architecture"] >= 90);
  finish_step(step, problem, work.product,
              {kPortableExpertsHeader, "portable_experts", "PortableExpertsArguments",
               portable_experts_config(problem, work, point), threads},
              point, plan);
}

}  // namespace

OwnFamily portable_experts_family(Form form, Rest rest) {
  return {.name = form == Form::kGrouped ? "portable_experts" : "portable_ragged_sum",
          .form = form,
          .space = portable_experts_space(),
          .revision = form == Form::kGrouped
                          ? revision_of_headers({kPortableExpertsHeader, kRoundingHeader, kUnpackHeader})
                          : revision_of_headers({kPortableExpertsHeader}),
          .facts = portable_experts_facts,
          .predict_us = predict_portable_experts_us,
          .build = [rest](const v1::Problem& problem, const v1::Device&, const Point& point, Plan& plan) {
            build_portable_experts(problem, point, rest, plan);
          }};
}

}  // namespace warptune::kernels
