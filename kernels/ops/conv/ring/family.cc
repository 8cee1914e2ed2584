#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/ring/arguments.h"
#include "kernels/ops/conv/tile_map.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/families.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

/// What differs between the families.
struct PipelinedKernel {
  std::string_view name;
  std::string_view path;
  int64_t stored_channels;  ///< The adjacent channels that a thread stores at once.
  bool has_dense_rows = false;
};

constexpr PipelinedKernel kPipelinedDepthwise{"hopper_depthwise", "kernels/ops/conv/ring/depthwise.cuh", 2};
constexpr PipelinedKernel kPipelinedGrouped{"hopper_grouped", "kernels/ops/conv/ring/grouped.cuh", 4};
constexpr PipelinedKernel kPipelinedImage{"hopper_image", "kernels/ops/conv/ring/image.cuh", 8, true};

Space pipelined_facts(bool has_dense_rows = false) {
  Space space;
  declare_tile_facts(space);
  space.facts({"fits_tma", "has_dense_rows", "filter_is_aligned", "padded_width"})
      .require("architecture == 90", "it needs sm_90")
      .require("element_bytes == 2 and not sums_pixels and depth_taps == 1",
               "it has no weight gradient, and takes 16-bit planes");
  if (has_dense_rows) {
    space.require("has_dense_rows", "each row of pixels must be one dense run that starts on 16 bytes");
  } else {
    space.require("fits_tma", "each pixel's channels must be contiguous and start on 16 bytes");
  }
  return space;
}

/// Declares the stages and the grid. It needs `tile_p`, `tile_q`, `slab`, `loaded_channels`, `threads`, `registers` and
/// `weight_bytes`.
void declare_tile_pipeline(Space& space,
                           const char* input_width = "(tile_q - 1) * stride_q + (taps_q - 1) * dilation_q + 1") {
  space.let("input_height", "(tile_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1")
      .let("input_width", input_width)
      .require("max(input_height, input_width, loaded_channels) <= 256", "the tile is too large for TMA")
      .require("registers <= min(255, 16384 // round_up(threads, 128) * 4)",
               "the weights and accumulators do not fit in the registers")
      .let("stage_bytes", "round_up(2 * loaded_channels * input_height * input_width, 1024)")
      .choose("stages", {2, 3, 4})
      .let("control_bytes", std::to_string(gpu::kTilePipelineControlBytes))
      .let("shared_bytes", "stages * stage_bytes + weight_bytes + control_bytes")
      .require("shared_bytes <= shared_per_block", "the stages do not fit in shared memory")
      .let("blocks",
           "clamp(min(shared_per_sm // (shared_bytes + 1024), 512 // round_up(registers, 8) * 128 // threads), 1, 6)")
      .let("slabs", "ceil_div(channels, slab)")
      .let("tiles", "planes * ceil_div(height, tile_p) * ceil_div(width, tile_q)")
      .require("tiles < 1073741824", "it would have more than 2^30 tiles")
      .let("workers", "clamp(sm_count * blocks // slabs, 1, tiles)")
      .let("most_dynamic_tiles", std::to_string(1U << (32 - gpu::kReleasedWarpBits)))
      .choose("dynamic", {0, 1})
      .require("not dynamic or tiles <= most_dynamic_tiles", "it has too many tiles to be dynamic")
      .prefer("not dynamic or tiles > (stages + 2) * workers")
      .knob("evict", {0, 1}, "0");
}

Space hopper_depthwise_space() {
  Space space = pipelined_facts();
  space
      .require("inputs == 1 and outputs == 1 and channels % 2 == 0",
               "it takes depthwise layers of an even number of channels")
      .choose("slab", {16, 32, 48, 64, 96, 128, 144})
      .prefer("slab == 64 or (channels % slab == 0 and (slab >= 48 or channels % 64 != 0))")
      .let("loaded_channels", "slab")
      .choose("piece_p", {1, 2, 4, 7})
      .choose("piece_q", {2, 4, 7, 8})
      .choose("down", {1, 2, 4})
      .choose("across", {1, 2, 4, 7, 8})
      .let("tile_p", "piece_p * down")
      .let("tile_q", "piece_q * across")
      .prefer("tile_p < height + piece_p and tile_q < width + piece_q")
      .let("threads", "round_up(slab // 2 * down * across, 32)")
      .require("threads <= 512", "it would have more than 512 threads")
      .prefer("threads >= 96 or height * width <= 16")
      .let("piece_width", "(piece_q - 1) * stride_q + (taps_q - 1) * dilation_q + 1")
      .let("loads",
           "min((piece_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1, piece_p * taps_p) * min(piece_width, piece_q "
           "* taps_q)")
      .let("instructions", "piece_p * piece_q * (2 * taps_p * taps_q + 5 + 2 * formula_instructions) + 3 * loads + 90")
      .require("instructions <= 4096", "the unrolled piece would be too long")
      .let("registers",
           "34 + formula_registers + 2 * held_operands + 2 * (taps_p * taps_q + piece_q * min(piece_p, taps_p * "
           "dilation_p)) + 2 * "
           "min(piece_width, piece_q * taps_q)")
      .let("weight_bytes", "round_up(taps_p * taps_q * (2 * slab + 4), 16)");
  declare_tile_pipeline(space);
  space.let("tile_clocks", "instructions * threads // 110")
      .compiled({"piece_p", "piece_q", "slab", "down", "across", "dynamic", "stages"});
  return space;
}

Space hopper_grouped_space() {
  Space space = pipelined_facts();
  space
      .require("inputs == outputs and (inputs == 8 or inputs == 16 or inputs == 32)",
               "a group must have 8, 16 or 32 inputs and as many outputs")
      .choose("slab", {64, 128})
      .prefer("slab == 64 or channels % 128 == 0")
      // Eight channels of padding keep ldmatrix's rows on different banks.
      .let("loaded_channels", "slab + 8")
      .choose("piece_p", {1, 2, 4, 7, 8, 14})
      .choose("piece_q", {7, 14, 16})
      .prefer("(piece_q == 7) == (width <= 7)")
      .choose("down", {1, 2})
      .choose("across", {1, 2, 4})
      .let("tile_p", "piece_p * down")
      .let("tile_q", "piece_q * across")
      .prefer("tile_p < height + piece_p and tile_q < width + piece_q")
      .let("threads", "2 * slab * down * across")
      .require("threads <= 512", "it would have more than 512 threads")
      .let("registers",
           "52 + formula_registers + 4 * held_operands + taps_p * taps_q * inputs // 4 + 8 * min(piece_p, taps_p * "
           "dilation_p)")
      .let("weight_bytes", "0");
  declare_tile_pipeline(space);
  space.let("loads", "((piece_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1) * taps_q * ceil_div(inputs, 16)")
      .let("tile_clocks",
           "threads // 32 * (25 + max(4 * loads + (20 + 2 * formula_instructions) * piece_p, piece_p * taps_p * taps_q "
           "* inputs // 4))")
      .compiled({"piece_p", "piece_q", "slab", "down", "across", "dynamic", "stages"});
  return space;
}

Space hopper_image_space() {
  Space space = pipelined_facts(true);
  space
      .require("channels == outputs and inputs <= 8 and outputs % 8 == 0 and dilation_q == 1",
               "it takes one group of up to 8 inputs, with a multiple of 8 outputs, and no dilation along the width")
      .require("padded_width * inputs <= 2147480000", "TMA's coordinates are 32 bits")
      .let("slab", "64")
      .let("chunks", "ceil_div(taps_q * inputs, 8)")
      .let("steps", "ceil_div(taps_p * chunks, 2)")
      .choose("across", {1, 2, 4})
      .choose("down", {1, 2, 4, 8})
      .let("threads", "32 * across * down")
      .require("threads == 128 or threads == 256", "a block has one warpgroup or two")
      .choose("piece_p", {1, 2, 4, 7})
      .require("piece_p <= 2 or steps <= 16", "the rows that a piece shares do not fit in the registers")
      .let("piece_q", "16")
      .let("tile_p", "piece_p * down")
      .let("tile_q", "piece_q * across")
      .prefer("(tile_p < height + piece_p or piece_p == 1) and tile_q < width + piece_q")
      // A row may start 7 elements into its box, and a lane reads the word after its own too.
      .let("loaded_channels", "round_up((tile_q - 1) * stride_q * inputs + 8 * chunks + 9, 8)")
      .let("registers", "max(96, 72 + 5 * steps) + formula_registers + 16 * held_operands")
      .let("weight_bytes", "8192 * ceil_div(steps, 4)");
  declare_tile_pipeline(space, "1");
  space.let("tile_clocks", "threads // 128 * (150 + piece_p * (32 * steps + 100 + 32 * formula_instructions))")
      .compiled({"across", "down", "piece_p", "dynamic", "stages"});
  return space;
}

/// Each space defines `tile_clocks` for this: the clock cycles for which one tile occupies an SM's busiest unit.
double predict_pipelined_us(const Point& p) {
  const double on_sm = std::ceil(p.real("workers") * p.real("slabs") / p.real("sm_count"));
  const double tiles = p.real("tiles") / p.real("workers");
  const double iterations = p.is("dynamic") ? tiles + 0.4 : (tiles + 3 * std::ceil(tiles)) / 4;
  const double warps = on_sm * p.real("threads") / 32;
  const double imbalance = 4 * std::ceil(warps / 4) / warps;  // An SM has four warp schedulers.
  const double work =
      on_sm * std::max(p.real("tile_clocks") * imbalance * (1 + 0.5 / warps), p.real("stage_bytes") / 40);
  const double iteration = std::max(work, 1600 / (p.real("stages") - 1));
  const double busy_us =
      (1500 + on_sm * p.real("stage_bytes") / 20 + iterations * iteration) / (0.9 * p.real("clock_mhz"));
  const bool splits_lines = p["slabs"] > 1 && p["slab"] % 64 != 0;
  const double memory_us = p.real("traffic_bytes") * (splits_lines ? 1 + 2.5 / p.real("slab") : 1) /
                           ((p.is("dynamic") ? 890 : 850) * p.real("gb_per_s"));
  return (1.5 + p.real("dynamic") + std::max(busy_us, memory_us) + 0.2 * std::min(busy_us, memory_us)) *
         p.real("work_percent") / 100;
}

/// Describes each dense row of the input as the channels of a single pixel, which lets TMA load it unchanged.
Images as_dense_rows(Images input) {
  input.channels *= std::exchange(input.extents[0], 1);
  input.channel_stride = 1;
  return input;
}

Values pipelined_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const Images& input = part.input;
  const WindowAxis& width = part.axes[0];
  Values facts = tile_facts(problem, device, part);
  facts.insert({{"fits_tma", suits_tile_map(input)},
                {"has_dense_rows", input.has_dense_rows() && suits_tile_map(as_dense_rows(input))},
                {"padded_width", std::max(input.extents[0], width.pixels * width.stride) + std::abs(width.lower)},
                {"filter_is_aligned", filter_window(part).runs().has_rows_aligned_to(16)}});
  return facts;
}

void bind_pipelined_input(KernelStep<gpu::TilePipelineArguments>& step, const PipelinedKernel& kernel,
                          const Correlation& part, const Point& point) {
  gpu::TilePipelineArguments& arguments = step.arguments;
  std::ranges::copy(input_window(part).bounds, arguments.bounds);
  if (kernel.has_dense_rows) {
    gpu::WindowBound& width = arguments.bounds[0];
    const auto channels = static_cast<gpu::u32>(part.inputs);
    arguments.row_skew = width.lower * channels % 8;
    width = {.lower = width.lower * channels - arguments.row_skew, .stride = width.stride * channels};
  }
  step.bind(arguments.input_map, tile_map_of(kernel.has_dense_rows ? as_dense_rows(part.input) : part.input,
                                             {point["loaded_channels"], point["input_width"], point["input_height"]},
                                             /*swizzles=*/false));
}

void build_pipelined_part(const PipelinedKernel& kernel, const v1::Problem& problem, const Correlation& part,
                          const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::TilePipelineArguments> step;
  gpu::TilePipelineArguments& arguments = step.arguments;
  bind_pipelined_input(step, kernel, part, point);
  arguments.l2_policy = point.is("evict") ? kEvictFirst : kEvictNormal;
  bind_window(step, arguments.filter, filter_window(part));
  bind_output_tiles(step, problem, product, part, point);
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  arguments.workers = point.u32("workers");
  if (point.is("dynamic")) step.bind(arguments.tile_counters, reserve_counters(plan, 4 * point["slabs"]));
  step.set_geometry(point["workers"] * point["slabs"], point["threads"]);

  std::string config = tile_config(part, point) +
                       fmt::format(R"(
  static constexpr int kPieceP = {}, kPieceQ = {}, kSlab = {}, kLoadedChannels = {}, kGroupChannels = {};
  static constexpr int kThreads = {}, kStages = {}, kWeightBytes = {};
  static constexpr bool kDenseRows = {}, kFilterIsAligned = {}, kStoresVectors = {}, kIsDynamic = {};
)",
                                   point["piece_p"], point["piece_q"], point["slab"], point["loaded_channels"],
                                   part.inputs, point["threads"], point["stages"], point["weight_bytes"],
                                   kernel.has_dense_rows, point.is("filter_is_aligned"),
                                   stores_vectors(product.output, kernel.stored_channels), point.is("dynamic"));
  if (kernel.has_dense_rows)
    config += wgmma_function({64, part.input.first.dtype, part.input.first.dtype, true, true, true});
  const KernelText text{kernel.path, kernel.name, "TilePipelineArguments", config, point["threads"], point["blocks"]};
  finish_step(step, problem, product, text, point, plan);
}

OwnFamily pipelined_family(const PipelinedKernel& kernel, Space space) {
  return tiled_family(kernel.name, std::move(space), revision_of_headers({kernel.path}), pipelined_part_facts,
                      predict_pipelined_us, std::bind_front(build_pipelined_part, kernel));
}

}  // namespace

OwnFamily hopper_depthwise_family() { return pipelined_family(kPipelinedDepthwise, hopper_depthwise_space()); }
OwnFamily hopper_grouped_family() { return pipelined_family(kPipelinedGrouped, hopper_grouped_space()); }
OwnFamily hopper_image_family() { return pipelined_family(kPipelinedImage, hopper_image_space()); }

}  // namespace warptune::kernels
