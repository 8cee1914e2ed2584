#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/conv/direct/arguments.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kDirectHeader = "kernels/ops/conv/direct/correlate.cuh";
constexpr std::string_view kDirectGradientHeader = "kernels/ops/conv/direct/gradient.cuh";

void declare_thread(Space& space) {
  space.choose("vector", {1, 2, 4, 8})
      .choose("chunk", {1, 2, 4, 8})
      .let("depthwise", "inputs == 1 and outputs == 1")
      .let("loaded", "where(depthwise, vector, chunk)")
      .require("where(depthwise, channels, outputs) % vector == 0 and inputs % chunk == 0",
               "vector and chunk must divide a group's channels")
      .require("loaded <= input_vector and (not sums_pixels or vector <= gradient_vector)",
               "the channels are not contiguous or not aligned for so wide a load")
      .prefer("loaded > 1 or input_vector == 1 or inputs % 2 == 1 and not depthwise")
      .choose("tile_p", {1, 2, 3, 4, 7, 8})
      .choose("tile_q", {1, 2, 3, 4, 7, 8, 14})
      .require("not sums_pixels or (height % tile_p == 0 and width % tile_q == 0)",
               "a weight gradient's tile must divide the image")
      .prefer("tile_p <= height and tile_q <= width and (tile_p <= tile_q or tile_q >= width or sums_pixels)")
      .let("weights", "taps_p * taps_q * vector * chunk")
      .let("multiplies", "weights * tile_p * tile_q")
      .let("input_height", "min((tile_p - 1) * stride_p + (taps_p - 1) * dilation_p + 1, tile_p * taps_p)")
      .let("input_width", "min((tile_q - 1) * stride_q + (taps_q - 1) * dilation_q + 1, tile_q * taps_q)")
      .require("multiplies <= 3200", "the unrolled tile would be too long")
      .prefer("sums_pixels or tile_p * tile_q == 1 or tile_p * tile_q * vector * formula_instructions <= 4096")
      .let("registers",
           "40 + formula_registers + tile_p * tile_q * vector + input_width * loaded * 3 // 2 +"
           " where(sums_pixels, weights, weights // taps_p * min(taps_p, tile_p))")
      .require("registers <= 224", "the tile does not fit in the registers");
}

void declare_grid(Space& space) {
  space.let("chunks", "inputs // chunk")
      .let("vectors", "channels // vector * where(sums_pixels, chunks * depth_taps, 1)")
      .let("tiles", "planes * ceil_div(height, tile_p) * ceil_div(width, tile_q)")
      .let("vector_weights", "where(sums_pixels, 0, depth_taps * chunks * round_up(weights, 4))")
      .let("vector_pitch", "vector_weights + 4 * (vector_weights % 8 == 0)")
      // `widest` limits the vectors of a block. If it is 1, adjacent threads take adjacent pixels.
      .choose("widest", {1, 8, 16, 32, 64})
      .prefer("(widest == 1) == (not channels_last or vectors == 1) and (widest <= 8 or widest < 2 * vectors)")
      .let("vector_blocks", "ceil_div(vectors, widest)")
      .let("block_vectors", "ceil_div(vectors, vector_blocks)")
      .let("block_workers", "128 // block_vectors")
      .let("shared_bytes", "4 * block_vectors * vector_pitch")
      .require("shared_bytes <= shared_per_block", "the weights do not fit in shared memory")
      .let("blocks", "clamp(min(shared_per_sm // (shared_bytes + 1024), 512 // (registers + 24)), 1, 8)")
      // The grid is at most `waves`/2 times the number of blocks that fit on the GPU at once.
      .knob("waves", {1, 2, 4, 8}, "2")
      .let("most_worker_blocks",
           "clamp(sm_count * blocks * waves // 2 // vector_blocks, 1, ceil_div(tiles, block_workers))")
      .let("iterations", "ceil_div(tiles, most_worker_blocks * block_workers)")
      .let("worker_blocks", "ceil_div(tiles, iterations * block_workers)")
      .let("partial_bytes", "sums_pixels * 4 * weights * vectors * worker_blocks * block_workers")
      .require("partial_bytes <= workspace", "it needs more than the problem's workspace");
}

Space direct_space() {
  Space space;
  declare_tile_facts(space);
  space.facts({"channels_last", "input_vector", "gradient_vector"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .require("element_bytes == 2 or element_bytes == 4", "it is for f16, bf16 and f32")
      .require("inputs * outputs <= 1024", "it is for small groups");
  declare_thread(space);
  declare_grid(space);
  space.compiled({"vector", "chunk", "blocks", "tile_p", "tile_q"});
  return space;
}

double predict_direct_us(const Point& p) {
  const double passes = p.is("sums_pixels") ? 1 : p.real("chunks") * p.real("depth_taps");
  const double loads = p.real("input_height") * p.real("input_width"), pixels = p.real("tile_p") * p.real("tile_q");
  const double pass = p.real("multiplies") + loads * (4 + p.real("loaded")) + p.real("weights") / 3 + 40;
  const double instructions = passes * pass + pixels * (6 + p.real("vector")) + 40;
  // A warp's load takes the L1 cache a clock for each 128-byte line that it touches.
  const double lines = p.is("channels_last")
                           ? std::max(32 / p.real("block_vectors"), p.real("loaded") * p.real("element_bytes") / 4)
                           : 8;
  const double iteration = std::max(instructions, 4 * lines * (passes * loads + pixels));

  const double on_sm = std::ceil(p.real("worker_blocks") * p.real("vector_blocks") / p.real("sm_count"));
  const double waiting = 1 + 0.8 / std::min(on_sm, p.real("blocks"));
  const double staging = 1500 + on_sm * p.real("shared_bytes") / 20;
  const double busy_us = (on_sm * p.real("iterations") * iteration * waiting + staging) / (0.9 * p.real("clock_mhz"));
  const double memory_us = p.real("traffic_bytes") / (850 * p.real("gb_per_s"));
  const double reduction_us = p.is("sums_pixels") ? 3 + p.real("partial_bytes") / 2e6 : 0;
  return (2 + std::hypot(busy_us, memory_us) + reduction_us) * p.real("work_percent") / 100;
}

Values direct_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const bool depthwise = part.inputs == 1 && part.outputs == 1;
  Values facts = tile_facts(problem, device, part);
  facts.insert({{"channels_last", part.input.channel_stride <= part.input.strides[0] || part.input.extents[0] == 1},
                {"input_vector", widest_copy(plain_window(part.input, depthwise ? part.groups : part.inputs).runs())},
                {"gradient_vector", widest_copy(plain_window(part.other, part.other.channels).runs())}});
  return facts;
}

std::string direct_config(const Correlation& part, const Product& product, const Point& point) {
  return tile_config(part, point) + fmt::format(R"(
  static constexpr int kVector = {}, kChunk = {};
  static constexpr bool kDepthwise = {}, kStoresVectors = {};
  static constexpr i64 kPixelStride = {};)",
                                                point["vector"], point["chunk"], point.is("depthwise"),
                                                stores_vectors(product.output, point["vector"]), part.input.strides[0]);
}

void build_direct_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const auto divisor = [&](std::string_view name) { return gpu::Divisor::of(std::max(1U, point.u32(name))); };
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::DirectArguments> step;
  gpu::DirectArguments& arguments = step.arguments;
  bind_window(step, arguments.input, input_window(part));
  bind_window(step, arguments.other, other_window(part));
  bind_output_tiles(step, problem, product, part, point);
  arguments.row_stride = part.input.strides[1];
  arguments.depth_taps = point.u32("depth_taps");
  arguments.outputs = divisor("outputs");
  arguments.chunks = divisor("chunks");
  arguments.vectors = point.u32("vectors");
  arguments.block_vectors = divisor("block_vectors");
  arguments.vector_blocks = divisor("vector_blocks");
  arguments.block_workers = point.u32("block_workers");
  arguments.workers = point.u32("worker_blocks") * point.u32("block_workers");
  arguments.vector_weights = divisor("vector_weights");
  arguments.vector_pitch = point.u32("vector_pitch");
  step.set_geometry(point["worker_blocks"] * point["vector_blocks"], gpu::kDirectThreads);

  const std::string config = direct_config(part, product, point);
  KernelText text{kDirectHeader, "direct_conv", "DirectArguments", config, gpu::kDirectThreads, point["blocks"]};
  if (!part.is_weight_gradient()) return finish_step(step, problem, product, text, point, plan);
  text.header = kDirectGradientHeader;
  step.bind(arguments.partial_sums, reserve_scratch(plan, point["partial_bytes"]));
  step.step().set_shared_bytes(0);
  finish_step(step, problem, product, text, point, plan);
  add_total_step(step, problem, product, text, point["weights"] * point["vectors"], point, plan);
}

}  // namespace

OwnFamily direct_conv_family() {
  return tiled_family("direct_conv", direct_space(), revision_of_headers({kDirectHeader, kDirectGradientHeader}),
                      direct_part_facts, predict_direct_us, build_direct_part);
}

}  // namespace warptune::kernels
