#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/ops/conv/planes/arguments.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPlanesHeader = "kernels/ops/conv/planes/correlate.cuh";
constexpr std::string_view kPlanesGradientHeader = "kernels/ops/conv/planes/gradient.cuh";

Space planes_space() {
  Space space;
  declare_tile_facts(space);
  space.facts({"has_planes"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .require("element_bytes == 2 or element_bytes == 4", "it is for f16, bf16 and f32")
      .require("inputs == 1 and has_planes and not scatters",
               "it is for depthwise layers of one or two axes, whose rows of pixels are contiguous")
      .require("taps_p * taps_q <= 128", "the weights do not fit in the registers")
      .choose("tile_p", {1, 2, 4, 7, 8, 14})
      .choose("tile_q", {1, 2, 4, 8})
      // The distance between a thread's columns.
      .choose("column_step", {1, 32})
      .prefer("tile_p <= height and tile_q <= width and (column_step == 1 or (tile_q > 1 and 32 * tile_q <= width))")
      .let("pixels", "tile_p * tile_q")
      .let("row_loads",
           "where(column_step == 1, min((tile_q - 1) * stride_q + (taps_q - 1) * dilation_q + 1, tile_q * taps_q),"
           " tile_q * taps_q)")
      .let("loads", "row_loads * min((tile_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1, tile_p * taps_p)")
      .require("pixels * taps_p * taps_q <= 2048", "the unrolled tile would be too long")
      .prefer("pixels <= 32 and (pixels == 1 or pixels * formula_instructions <= 2048)")
      .let("registers",
           "32 + formula_registers + taps_p * taps_q + pixels * (1 + loaded_operands) + min(loads, row_loads + 32)")
      .require("registers <= 224", "the tile does not fit in the registers")
      .let("column_tiles", "ceil_div(width, column_step * tile_q) * column_step")
      .let("plane_tiles", "column_tiles * ceil_div(height, tile_p)")
      .require("plane_tiles * planes <= 1073741824 // channels", "it would have more than 2^30 tiles")
      .let("tiles", "plane_tiles * planes * where(sums_pixels, 1, channels)")
      // A weight gradient's grid is about `waves` times the number of blocks that fit on the GPU at once.
      .knob("waves", {0, 1, 2, 4, 8}, "2 * sums_pixels")
      .prefer("sums_pixels or waves == 0")
      .let("resident", "clamp(512 // registers, 1, 16)")
      .let("fitting_workers", "workspace // max(4 * channels * taps_p * taps_q, 1)")
      .let("most_workers",
           "clamp(min(waves * sm_count * resident // channels, fitting_workers), 1, ceil_div(tiles, 256))")
      .let("iterations", "where(sums_pixels, ceil_div(tiles, 128 * most_workers), 1)")
      .let("workers", "ceil_div(tiles, 128 * iterations)")
      .let("blocks", "workers * where(sums_pixels, channels, 1)")
      .let("partial_bytes", "(sums_pixels and workers > 1) * 4 * blocks * taps_p * taps_q")
      .require("partial_bytes <= workspace", "it needs more than the problem's workspace")
      .compiled({"column_step", "tile_q", "tile_p"});
  return space;
}

double predict_planes_us(const Point& p) {
  const double taps = p.real("taps_p") * p.real("taps_q"), pixels = p.real("pixels");
  const double weights = p.is("sums_pixels") ? 0 : taps;
  const double instructions =
      60 + 4 * (p.real("loads") + weights) + pixels * (taps + 5 + p.real("formula_instructions"));
  // An access takes the L1 cache a clock for each line that the warp touches.
  const double spacing = p["column_step"] == 1 ? p.real("tile_q") : 1;
  const double strips = p["tile_p"] > 1 ? std::max(1.0, 32 / p.real("column_tiles")) : 1;
  const auto lines = [&](double stride) {
    return std::max(strips, spacing * stride * p.real("element_bytes") / 4) + 0.5;
  };
  const double cache_clocks = p.real("loads") * lines(p.real("stride_q")) + weights + 2 * pixels * lines(1);
  const double on_sm = std::ceil(p.real("blocks") / p.real("sm_count"));
  const double closing = p.is("sums_pixels") ? 25 * taps : 0;
  const double busy_us =
      on_sm * (p.real("iterations") * std::max(1.2 * instructions, 4 * cache_clocks) + closing) / p.real("clock_mhz");
  const double waiting_us =
      std::ceil(on_sm / p.real("resident")) * p.real("iterations") * (0.8 + p.real("loads") / 100);
  const double memory_us = p.real("traffic_bytes") / (880 * p.real("gb_per_s"));
  return (1.2 + std::hypot(busy_us, memory_us, waiting_us) + (p.is("partial_bytes") ? 1.5 : 0)) *
         p.real("work_percent") / 100;
}

Values planes_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  Values facts = tile_facts(problem, device, part);
  facts["has_planes"] = part.rank <= 2 && part.input.strides[0] == 1 && !part.input.table;
  return facts;
}

void build_planes_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  const bool sums_pixels = part.is_weight_gradient();
  KernelStep<gpu::PlanesArguments> step;
  gpu::PlanesArguments& arguments = step.arguments;
  arguments.tiles =
      nest_of({point["column_tiles"], ceil_div(point["height"], point["tile_p"]), sums_pixels ? 1 : point["channels"]});
  arguments.tile_count = point.u32("tiles");
  arguments.width = point.u32("width");
  arguments.height = point.u32("height");
  arguments.outputs = gpu::Divisor::of(point.u32("outputs"));
  arguments.workers = gpu::Divisor::of(point.u32("workers"));
  arguments.row_stride = part.input.strides[1];
  const PerDigit output_steps =
      sums_pixels ? part.other.strides
                  : product.output.row_steps.value_or(dense_strides(part.pixels(), product.output.row_stride));
  std::ranges::copy(output_steps, arguments.output_steps);
  bind_window(step, arguments.input, input_window(part));
  bind_window(step, arguments.other, other_window(part));
  bind_epilogue(step, arguments.epilogue, problem, product);
  if (point.is("partial_bytes")) step.bind(arguments.partial_sums, reserve_scratch(plan, point["partial_bytes"]));
  step.set_geometry(point["blocks"], gpu::kPlanesThreads);
  step.step().set_dependent_launch(point["architecture"] >= 90);

  const bool tiles_are_whole =
      point["height"] % point["tile_p"] == 0 && point["width"] % (point["column_step"] * point["tile_q"]) == 0;
  const std::string config =
      tile_config(part, point) + fmt::format(R"(
  static constexpr int kColumnStep = {};
  static constexpr i64 kOutputStep = {};
  static constexpr bool kTilesAreWhole = {};)",
                                             point["column_step"], output_steps[0], sums_pixels && tiles_are_whole);
  const KernelText text{sums_pixels ? kPlanesGradientHeader : kPlanesHeader, "planes_conv", "PlanesArguments", config,
                        gpu::kPlanesThreads};
  finish_step(step, problem, product, text, point, plan);
  if (point.is("partial_bytes"))
    add_total_step(step, problem, product, text, point["channels"] * part.taps(), point, plan);
}

}  // namespace

OwnFamily planes_conv_family() {
  return tiled_family("planes_conv", planes_space(), revision_of_headers({kPlanesHeader, kPlanesGradientHeader}),
                      planes_part_facts, predict_planes_us, build_planes_part);
}

}  // namespace warptune::kernels
