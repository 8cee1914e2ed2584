#include "kernels/ops/conv/strips/space.h"

#include <algorithm>
#include <cmath>

#include "kernels/ops/conv/strips/arguments.h"
#include "kernels/ops/conv/tiles.h"

namespace warptune::kernels {

Space hopper_strips_space() {
  Space space;
  declare_tile_facts(space);
  space.facts({"fits_strips", "other_scratch_bytes", "phases", "all_depth_taps", "all_taps"})
      .require("architecture == 90", "it needs sm_90")
      .require("element_bytes == 2 and output_bytes == 2 and not sums_pixels",
               "it has no weight gradient, and takes and gives 16 bits")
      .require("channels == outputs and inputs >= 32 and stride_p == 1 and stride_q == 1",
               "it takes one group of at least 32 inputs, with a stride of 1")
      .require("fits_strips",
               "each pixel's outputs must be whole, aligned runs of 16 bytes, and a data gradient may have 8 phases, "
               "each reached by a tap")
      .require("other_scratch_bytes <= workspace", "it needs more than the problem's workspace")
      .prefer("all_taps > all_depth_taps")
      .let("tile_q", "8")
      .choose("tile_p", {4, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32})
      .prefer("tile_p == 4 or ceil_div(height, tile_p) < ceil_div(height, tile_p - where(tile_p == 8, 4, 2))")
      .let("registers", "(4 + 6 * loaded_operands) * tile_p + 36 + 8 * (formula_instructions > 16) + formula_registers")
      .require("registers <= 168", "the strip does not fit in the registers")
      .let("input_height", "tile_p + (taps_p - 1) * dilation_p")
      .let("input_width", "tile_q + (taps_q - 1) * dilation_q")
      .let("strip_bytes", "128 * input_height * input_width")
      .let("stage_bytes", "round_up(strip_bytes, 1024)")
      .let("input_blocks", "ceil_div(inputs, 64)")
      .let("weight_loads", "all_taps * input_blocks")

      // Shared memory holds the stages of strips, the stages of weights, and a control block for each of the two
      // pipelines.
      .let("weight_bytes", std::to_string(gpu::kStripWeightBytes))
      .let("control_bytes", std::to_string(2 * gpu::kControlBytes))
      .let("max_stages", std::to_string(gpu::kMaxStages))
      .choose("stages", {2, 3, 4, 5, 6})
      .let("weights_offset", "stages * stage_bytes")
      .let("weight_stages", "min((shared_per_block - weights_offset - control_bytes) // weight_bytes, max_stages)")
      .require("weight_stages >= 2", "the stages do not fit in shared memory")
      .prefer("stages > 2 and weight_stages >= min(4, weight_loads)")
      .let("control_offset", "weights_offset + weight_stages * weight_bytes")
      .let("shared_bytes", "control_offset + control_bytes")
      .let("weights_stay", "weight_loads <= weight_stages")
      .let("slabs", "ceil_div(outputs, 64)")
      .let("tiles", "planes * ceil_div(height, tile_p) * ceil_div(width, tile_q)")
      .require("tiles < 134217728", "it would have more than 2^27 tiles")
      .let("workers", "clamp(sm_count // slabs, 1, tiles)")
      .compiled({"tile_p"});
  return space;
}

double predict_strips_us(const Point& p) {
  const double pixels = 8 * p.real("tile_p"), bytes_per_us = 900 * p.real("gb_per_s");
  const double multiplying = p.real("weight_loads") * std::hypot(2 * pixels, 170);
  const double loaded = p.real("all_depth_taps") * p.real("input_blocks") * p.real("strip_bytes") +
                        (p.is("weights_stay") ? 0 : p.real("weight_bytes") * p.real("weight_loads"));
  const double store = 900 + pixels * (4 + p.real("formula_instructions") + 24 * p.real("loaded_operands"));
  const double waiting = p.is("weights_stay") ? 0 : p.real("weight_loads") * 2100 / (p.real("weight_stages") - 1);
  const double strip = std::max({multiplying, loaded / 45, waiting, (multiplying + p.real("phases") * store) / 2}) +
                       (p.real("phases") - 1) * 3000 / p.real("stages");
  const double strips = std::ceil(p.real("tiles") / p.real("workers")) *
                        std::ceil(p.real("workers") * p.real("slabs") / p.real("sm_count"));
  const double busy_us = (1500 + strips * strip + store) / (0.91 * p.real("clock_mhz"));
  const double memory_us = p.real("traffic_bytes") / bytes_per_us;
  const double repack_us = p.is("other_scratch_bytes") ? 2 + 3 * p.real("other_scratch_bytes") / bytes_per_us : 0;
  return (1.5 + repack_us + std::max(busy_us, memory_us) + 0.1 * std::min(busy_us, memory_us)) *
         p.real("work_percent") / 100;
}

}  // namespace warptune::kernels
