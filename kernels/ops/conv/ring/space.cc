#include "kernels/ops/conv/ring/space.h"

#include <cmath>

#include "kernels/ops/conv/ring/arguments.h"
#include "kernels/ops/conv/tiles.h"

namespace warptune::kernels {
namespace {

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

}  // namespace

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

}  // namespace warptune::kernels
