// The parameters of the direct convolution, their limits, and how long each choice is likely to take.
#include "kernels/ops/conv/direct/space.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/conv/tiles.h"

namespace warptune::kernels {
namespace {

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

}  // namespace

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

}  // namespace warptune::kernels
