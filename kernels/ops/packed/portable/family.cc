#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "kernels/epilogue/formula.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/portable/arguments.h"
#include "kernels/ops/packed/rounding/rounding.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPortablePackedHeader = "kernels/ops/packed/portable/kernel.cuh";

Space portable_packed_space() {
  Space space = declare_packed_facts();
  declare_product_facts(space);
  space.facts({"has_pairs", "other_scratch_bytes"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .require("other_scratch_bytes <= workspace", "the rounded activations do not fit in the problem's workspace")
      .let("swap", "1")
      .let("panels", "ceil_div(k, 128)")
      .choose("tile_m", {16, 32, 64})
      .choose("tile_n", {8, 16, 32})
      .prefer("tile_m < 2 * n + 16 and tile_n < 2 * m + 8 and (2 * tile_n >= m or tile_n == 32)")
      .let("column_tiles", "max(1, ceil_div(m, tile_n))")
      .require("ceil_div(n, tile_m) <= 2147483647 // column_tiles", "it would have more than 2^31 tiles")
      .let("tiles", "ceil_div(n, tile_m) * column_tiles")
      // The warps that divide a tile's panels among them, and the panels of each strip that a warp holds at once.
      .choose("warps", {2, 4, 8, 16})
      .choose("stages", {1, 2, 4})
      .prefer("warps * stages < 2 * panels + 3")
      .require("4 * warps * tile_n * (tile_m + 4) <= 49152", "the sums do not fit in shared memory")
      .let("registers",
           "36 + max(formula_registers, (3 + is_rounded + 2 * (not has_pairs)) * tile_n + tile_m * tile_n // 32 +"
           " stages * tile_m // 16 * panel_registers)")
      .require("registers <= min(224, 2048 // warps - 8)", "the tile does not fit in the registers")
      .compiled({"tile_n", "warps", "stages", "tile_m"});
  return space;
}

bool has_pairs(const v1::Problem& problem, const Product& product) {
  return problem.gemm().packing().rounds_activations() || product.left.has_aligned_pairs();
}

Values portable_packed_facts(const v1::Problem& problem, const v1::Device& device) {
  const Product product = packed_product(problem, whole_of(problem.gemm()));
  Scratch scratch;
  if (problem.gemm().packing().rounds_activations()) round_activations(product.left, device.architecture(), scratch);
  Values facts = product_facts(problem, product, device);
  add_packed_facts(problem, facts);
  facts.insert({{"has_pairs", has_pairs(problem, product)}, {"other_scratch_bytes", scratch.bytes}});
  return facts;
}

double predict_portable_packed_us(const Point& p) {
  constexpr double kLatencyUs = 0.6;
  const double strips = p.real("tile_m") / 16, tokens = std::min(p.real("m"), p.real("tile_n"));
  const double on_sm = std::ceil(p.real("tiles") / p.real("sm_count"));
  const double resident =
      std::clamp(std::floor(2048 / (p.real("registers") * p.real("warps"))), 1.0, 64 / p.real("warps"));
  const double turns = std::ceil(p.real("panels") / p.real("warps"));
  const double waiting_us = std::ceil(on_sm / resident) * kLatencyUs * (1 + turns / p.real("stages"));

  // For one panel of each strip. A load of activations takes the L1 cache a clock for each token.
  const double instructions =
      strips * (32 * p.real("pair_instructions") + 10 + p.real("tile_n")) + 3 * p.real("tile_n");
  const double cache_clocks = 16 * tokens * (p.is("has_pairs") ? 1 : 2) + strips * p.real("panel_bytes") / 64;
  const double busy_us = on_sm * p.real("panels") * std::max(instructions / 3, cache_clocks) / p.real("clock_mhz");
  const double read_again = (p.real("column_tiles") - 1) * p.real("b_total_bytes");
  const double memory_us = (p.real("traffic_bytes") + 0.5 * read_again) / (920 * p.real("gb_per_s"));
  return 1.5 + (p.is("is_rounded") ? 2 : 0) + std::hypot(0.8 * busy_us, memory_us, waiting_us);
}

void build_portable_packed(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  const Product product = packed_product(problem, whole_of(problem.gemm()));
  const PackedShape shape(problem.gemm());
  KernelStep<gpu::PortablePackedArguments> step;
  gpu::PortablePackedArguments& arguments = step.arguments;
  if (point.is("is_rounded")) {
    Scratch scratch{&plan};
    const ScaledRows rounded = round_activations(product.left, device.architecture(), scratch);
    bind_view(step, arguments.activations, rounded.codes);
    step.bind(arguments.scales, rounded.scales.base);
    arguments.scales_pitch = static_cast<gpu::u32>(rounded.scales.row_stride);
  } else {
    bind_view(step, arguments.activations, product.left);
  }
  step.bind(arguments.weights, matrix_at(problem, right_operands_of(problem).front()).base);
  arguments.strips = static_cast<gpu::u32>(shape.strips);
  arguments.panels = static_cast<gpu::u32>(shape.panels);
  arguments.depth = point.u32("k");
  arguments.column_tiles = gpu::Divisor::of(point.u32("column_tiles"));
  bind_epilogue(step, arguments.epilogue, problem, product.oriented(true));
  mark_rows(step, arguments.epilogue, point);
  const int64_t threads = 32 * point["warps"];
  step.set_geometry(point["tiles"], threads);
  step.step().set_dependent_launch(point["architecture"] >= 90);
  const std::string config =
      fmt::format(R"(
  using Element = {};
  static constexpr auto kFormat = {};
  static constexpr int kStrips = {}, kGroups = {}, kWarps = {}, kStages = {};
  static constexpr bool kIsRounded = {}, kHasPairs = {}, kHasWholePanels = {};)",
                  dtype_name(product.left.dtype), panel_format_source(problem.gemm().packing()), point["tile_m"] / 16,
                  point["tile_n"] / 8, point["warps"], point["stages"], point.is("is_rounded"), point.is("has_pairs"),
                  shape.inputs % kPanelInputs == 0);
  finish_step(step, problem, product.oriented(true),
              {kPortablePackedHeader, "portable_packed", "PortablePackedArguments", config, threads}, point, plan);
}

}  // namespace

OwnFamily portable_packed_family() {
  return {.name = "portable_packed",
          .form = Form::kPacked,
          .space = portable_packed_space(),
          .revision = revision_of_headers({kPortablePackedHeader, kRoundingHeader}),
          .facts = portable_packed_facts,
          .predict_us = predict_portable_packed_us,
          .build = build_portable_packed};
}

}  // namespace warptune::kernels
