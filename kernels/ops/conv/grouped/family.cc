#include <fmt/core.h>

#include <cmath>

#include "kernels/ops/conv/grouped/arguments.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kGroupedHeader = "kernels/ops/conv/grouped/kernel.cuh";
constexpr std::string_view kGroupedGradientHeader = "kernels/ops/conv/grouped/gradient.cuh";

Space grouped_space() {
  Space space;
  declare_tile_facts(space);
  space.facts({"has_aligned_pixels"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .require("element_bytes == 2 and depth_taps == 1", "it takes 16-bit planes")
      .require("inputs == outputs and (inputs == 8 or inputs == 16 or inputs == 32)",
               "a group must have 8, 16 or 32 inputs and as many outputs")
      .require("has_aligned_pixels", "each pixel's channels must be contiguous and start on 16 bytes")
      .let("chunks", "taps_p * taps_q * inputs // 8")
      .require("chunks <= where(sums_pixels, 64, 100)", "the weights do not fit in the registers")
      .choose("tile_p", {1, 2, 4, 7, 8, 14, 16})
      .choose("tile_q", {4, 7, 8, 14, 16, 28, 32, 64, 128})
      .prefer("(tile_p < 2 * height) and (tile_q < 2 * width or tile_q == 4)")
      .let("pitch", std::to_string(gpu::kGroupedPitch))
      .let("input_pixels", kTileInputPixels)
      .let("shared_bytes",
           "where(sums_pixels, 16 + 2 * pitch * (input_pixels + round_up(tile_p * tile_q, 32)), pitch * input_pixels)")
      .require("shared_bytes <= shared_per_block", "the tile does not fit in shared memory")
      .let("registers", "where(sums_pixels, 64 + 3 * chunks, 48 + 2 * chunks + formula_registers)")
      .let("blocks", "clamp(min(shared_per_sm // (shared_bytes + 1024), 256 // registers), 1, 4)")
      .let("slabs", "ceil_div(channels, 64)")
      .let("tiles", "planes * ceil_div(height, tile_p) * ceil_div(width, tile_q)")
      .require("tiles * slabs < 2147483648", "it would have more than 2^31 blocks")

      // A weight gradient's blocks each accumulate several tiles, and leave their partial sums in the workspace.
      .let("worker_bytes", "sums_pixels * 32 * channels * chunks")
      .require("worker_bytes <= workspace and worker_bytes < 2147483648", "it needs more than the problem's workspace")
      .let("most_workers", "where(sums_pixels, clamp(sm_count * blocks // slabs, 1, workspace // worker_bytes), tiles)")
      .let("workers", "ceil_div(tiles, ceil_div(tiles, most_workers))")
      .compiled({"tile_p", "tile_q"});
  return space;
}

double predict_grouped_us(const Point& p) {
  const double products = std::ceil(p.real("tile_p") * p.real("tile_q") / 16) * 8;
  const double loading = p.real("shared_bytes") / (p.is("sums_pixels") ? 80 : 30);
  const double block = p.is("sums_pixels") ? products * (6 + 2.2 * p.real("chunks")) + loading + 200
                                           : products * (22 + 2.2 * p.real("chunks")) + loading + 20 * p.real("chunks");
  const double on_sm = std::ceil(p.real("workers") * p.real("slabs") / p.real("sm_count")) *
                       std::ceil(p.real("tiles") / p.real("workers"));
  const double waiting = p.is("sums_pixels") ? std::max(block, 1500.0) : block + 2500;
  const double busy_us =
      (on_sm * std::max(block, waiting / p.real("blocks")) + 2 * block) / (0.9 * p.real("clock_mhz"));
  const double bytes_per_us = 850 * p.real("gb_per_s");
  const double reduction_us =
      p.is("sums_pixels") ? 1.5 + 2 * p.real("workers") * p.real("worker_bytes") / bytes_per_us : 0;
  return (2 + reduction_us + std::hypot(busy_us, p.real("traffic_bytes") / bytes_per_us)) * p.real("work_percent") /
         100;
}

Values grouped_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const auto is_aligned = [](const Images& images) {
    return plain_window(images, images.channels).runs().has_rows_aligned_to(16);
  };
  Values facts = tile_facts(problem, device, part);
  facts["has_aligned_pixels"] = is_aligned(part.input) && (!part.is_weight_gradient() || is_aligned(part.other));
  return facts;
}

void build_grouped_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::GroupedArguments> step;
  gpu::GroupedArguments& arguments = step.arguments;
  bind_window(step, arguments.input, input_window(part));
  bind_window(step, arguments.other, other_window(part));
  bind_output_tiles(step, problem, product, part, point);
  arguments.row_stride = part.input.strides[1];
  arguments.column_stride = part.input.strides[0];
  arguments.channels = point.u32("channels");
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  arguments.workers = point.u32("workers");
  step.set_geometry(point["workers"] * point["slabs"], gpu::kGroupedThreads);

  const std::string config =
      tile_config(part, point) + fmt::format("\n  static constexpr int kGroupChannels = {};", part.inputs);
  KernelText text{kGroupedHeader, "grouped_conv", "GroupedArguments", config, gpu::kGroupedThreads, point["blocks"]};
  if (!part.is_weight_gradient()) return finish_step(step, problem, product, text, point, plan);
  text.header = kGroupedGradientHeader;
  text.function = "grouped_gradient";
  step.bind(arguments.partial_sums, reserve_scratch(plan, point["workers"] * point["worker_bytes"]));
  finish_step(step, problem, product, text, point, plan);
  add_total_step(step, problem, product, text, point["worker_bytes"] / 4, point, plan);
}

}  // namespace

OwnFamily grouped_conv_family() {
  return tiled_family("grouped_conv", grouped_space(), revision_of_headers({kGroupedHeader, kGroupedGradientHeader}),
                      grouped_part_facts, predict_grouped_us, build_grouped_part);
}

}  // namespace warptune::kernels
