#include <fmt/core.h>

#include <cmath>

#include "kernels/ops/conv/image/arguments.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/families.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kImageHeader = "kernels/ops/conv/image/kernel.cuh";
constexpr std::string_view kImageWgmmaHeader = "kernels/ops/conv/image/hopper.cuh";

Space image_space() {
  Space space;
  declare_tile_facts(space);
  space.require("architecture >= 80", "it needs sm_80 or later")
      .require("element_bytes == 2 and not sums_pixels and depth_taps == 1",
               "it has no weight gradient, and takes 16-bit planes")
      .require("channels == outputs and inputs <= 4 and outputs % 8 == 0",
               "it takes one group of up to 4 inputs, and a multiple of 8 outputs")
      .choose("wgmma", {0, 1})
      .require("not wgmma or architecture == 90", "wgmma needs sm_90")
      .let("steps", "where(wgmma, taps_p * ceil_div(taps_q, 4), ceil_div(taps_p * taps_q, 4))")
      .let("registers", "where(wgmma, 5 * steps + 84, 9 * steps + 72) + formula_registers")
      .require("registers <= 240", "the weights do not fit in the registers")
      .choose("blocks", {2, 3, 4})
      .require("blocks * (registers - 24) <= 512", "the registers do not hold so many blocks")
      .choose("tile_p", {1, 2, 4, 7, 8, 14, 16, 28})
      .choose("tile_q", {8, 16, 28, 32, 56, 64, 112, 128, 256})
      .require("not wgmma or ((tile_q == 16 or tile_q == 32 or tile_q == 64) and tile_p * tile_q % 64 == 0)",
               "with wgmma, four warps share the tile in strips of 16 columns")
      .prefer("not wgmma or tile_p * tile_q <= 512")
      .prefer("tile_p < 2 * height and (tile_q < 2 * width or tile_q == 8)")
      .let("warps_across", "where(outputs > 32 or wgmma, 2, 1)")
      .let("input_pixels", kTileInputPixels)
      .let("shared_bytes",
           "where(wgmma, round_up(8 * input_pixels, 1024) + 8192 * ceil_div(steps, 4), 8 * max(input_pixels, 128 * "
           "warps_across * steps))")
      .require("blocks * (shared_bytes + 1024) <= shared_per_sm", "the tile does not fit in shared memory")
      .let("slabs", "ceil_div(outputs, 32 * warps_across)")
      .let("tiles", "planes * ceil_div(height, tile_p) * ceil_div(width, tile_q)")
      .let("workers", "clamp(sm_count * blocks // slabs, 1, tiles)")
      .let("iterations", "ceil_div(tiles, workers)")
      .compiled({"wgmma", "blocks", "tile_p", "tile_q"});
  return space;
}

double predict_image_us(const Point& p) {
  const double products = std::ceil(p.real("tile_p") * p.real("tile_q") / 64 * p.real("warps_across"));
  const double batches = std::ceil(p.real("input_pixels") / 128 / 6);
  const double work = products * ((p.is("wgmma") ? 16 : 34) * p.real("steps") + 60) + 180 * batches,
               waiting = 900 * batches + 200;
  const double on_sm = std::ceil(p.real("workers") * p.real("slabs") / p.real("sm_count"));
  const double busy_us = (3000 + p.real("iterations") * (on_sm * work + waiting / on_sm)) / (0.9 * p.real("clock_mhz"));
  return (2 + std::hypot(busy_us, p.real("traffic_bytes") / (850 * p.real("gb_per_s")))) * p.real("work_percent") / 100;
}

void build_image_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::ImageArguments> step;
  gpu::ImageArguments& arguments = step.arguments;
  bind_window(step, arguments.input, input_window(part));
  bind_window(step, arguments.filter, filter_window(part));
  bind_output_tiles(step, problem, product, part, point);
  arguments.row_stride = part.input.strides[1];
  arguments.column_stride = part.input.strides[0];
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  arguments.workers = point.u32("workers");
  step.set_geometry(point["workers"] * point["slabs"], gpu::kImageThreads);

  std::string config =
      tile_config(part, point) + fmt::format(R"(
  static constexpr int kChannels = {}, kWarpsAcross = {};
  static constexpr bool kStoresVectors = {};)",
                                             part.inputs, point["warps_across"], stores_vectors(product.output, 8));
  if (point.is("wgmma"))
    config += "\n" + wgmma_function({64, part.input.first.dtype, part.input.first.dtype, true, true, true});
  const std::string_view header = point.is("wgmma") ? kImageWgmmaHeader : kImageHeader;
  const KernelText text{header, "image_conv", "ImageArguments", config, gpu::kImageThreads, point["blocks"]};
  finish_step(step, problem, product, text, point, plan);
}

}  // namespace

OwnFamily image_conv_family() {
  return tiled_family("image_conv", image_space(), revision_of_headers({kImageHeader, kImageWgmmaHeader}), tile_facts,
                      predict_image_us, build_image_part);
}

}  // namespace warptune::kernels
