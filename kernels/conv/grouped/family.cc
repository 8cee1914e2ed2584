#include <fmt/core.h>

#include <cmath>

#include "kernels/catalog/device_code.h"
#include "kernels/conv/families.h"
#include "kernels/conv/grouped/arguments.h"
#include "kernels/conv/tiles.h"
#include "kernels/gemm/formula.h"

namespace warptune::kernels {
namespace {

const std::string& grouped_header() {
  static const std::string kText = pasted_header("kernels/conv/grouped/kernel.cuh");
  return kText;
}

Space grouped_space() {
  Space space;
  declare_tile_facts(space);
  space.facts({"has_aligned_pixels"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .require("element_bytes == 2 and not sums_pixels and depth_taps == 1",
               "it has no weight gradient, and takes 16-bit planes")
      .require("inputs == outputs and (inputs == 8 or inputs == 16 or inputs == 32)",
               "a group must have 8, 16 or 32 inputs and as many outputs")
      .require("has_aligned_pixels", "each pixel's channels must be contiguous and start on 16 bytes")
      .let("runs", "taps_p * taps_q * inputs // 8")
      .require("runs <= 100", "the weights do not fit in the registers")
      .choose("tile_p", {1, 2, 4, 7, 8, 14, 16})
      .choose("tile_q", {4, 7, 8, 14, 16, 28, 32, 64, 128})
      .prefer("(tile_p < 2 * height) and (tile_q < 2 * width or tile_q == 4)")
      .let("shared_bytes", fmt::format("{} * {}", gpu::kGroupedPitch, kTileInputPixels))
      .require("shared_bytes <= shared_per_block", "the tile does not fit in shared memory")
      .let("registers", "48 + 2 * runs + formula_registers")
      .let("blocks", "clamp(min(shared_per_sm // (shared_bytes + 1024), 256 // registers), 1, 4)")
      .let("slabs", "ceil_div(channels, 64)")
      .let("tiles", "planes * ceil_div(height, tile_p) * ceil_div(width, tile_q)")
      .require("tiles * slabs < 2147483648", "it would have more than 2^31 blocks")
      .compiled({"tile_p", "tile_q"});
  return space;
}

double predict_grouped_us(const Point& p) {
  const double products = std::ceil(p.real("tile_p") * p.real("tile_q") / 16) * 8;
  const double block = products * (22 + 2.2 * p.real("runs")) + p.real("shared_bytes") / 30 + 20 * p.real("runs");
  const double on_sm = std::ceil(p.real("tiles") * p.real("slabs") / p.real("sm_count"));
  const double busy_us =
      (on_sm * std::max(block, (block + 2500) / p.real("blocks")) + 2 * block) / (0.9 * p.real("clock_mhz"));
  return (2 + std::hypot(busy_us, p.real("traffic_bytes") / (850 * p.real("gb_per_s")))) * p.real("work_percent") / 100;
}

Values grouped_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  Values facts = tile_facts(problem, device, part);
  facts["has_aligned_pixels"] = plain_window(part.input, part.input.channels).runs().has_rows_aligned_to(16);
  return facts;
}

void build_grouped_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::GroupedArguments> step;
  gpu::GroupedArguments& arguments = step.arguments;
  bind_tiles(step, arguments, part, point);
  bind_window(step, arguments.filter, filter_window(part));
  bind_epilogue(step, arguments.epilogue, problem, product);
  arguments.column_stride = part.input.strides[0];
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  step.set_geometry(point["tiles"] * point["slabs"], gpu::kGroupedThreads);
  step.step().set_shared_bytes(point.u32("shared_bytes"));

  const std::string config =
      tile_config(part, point) + fmt::format("\n  static constexpr int kGroupChannels = {};", part.inputs);
  const KernelText text{grouped_header(), "grouped_conv",       "GroupedArguments",
                        config,           gpu::kGroupedThreads, point["blocks"]};
  finish_step(step, problem, product, text, static_cast<int>(point["architecture"]), plan);
}

}  // namespace

Family grouped_conv_family() {
  return {.name = "grouped_conv",
          .form = Form::kConv,
          .space = grouped_space(),
          .revision = revision_of_code(formula_library() + grouped_header()),
          .facts = [](const v1::Problem& problem,
                      const v1::Device& device) { return grouped_part_facts(problem, device, widest_part(problem)); },
          .predict_us = predict_grouped_us,
          .build =
              [](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
                build_tiled_parts({"grouped_conv", grouped_part_facts, build_grouped_part}, problem, device, point,
                                  plan);
              }};
}

}  // namespace warptune::kernels
