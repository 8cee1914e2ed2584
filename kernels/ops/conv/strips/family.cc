#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/hopper/lowering.h"
#include "kernels/ops/conv/strips/arguments.h"
#include "kernels/ops/conv/tile_map.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/conv/unfold/unfold.h"
#include "kernels/ops/families.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kStripsHeader = "kernels/ops/conv/strips/kernel.cuh";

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

gpu::u32 wrapped(int64_t value) { return static_cast<gpu::u32>(value); }

/// The pixels of the output that a phase writes.
Images output_images(const v1::Problem& problem, const Correlation& phase) {
  const Matrix rows = product_of(problem, phase, 1, true).output;
  Images images{.first = rows,
                .extents = phase.pixels(),
                .channels = rows.columns,
                .channel_stride = rows.column_stride,
                .table = rows.table};
  images.strides = rows.row_steps.value_or(dense_strides(images.extents, rows.row_stride));
  return images;
}

/// A correlation that has the most pixels and taps of any phase along each axis.
Correlation hull_of(const std::vector<Correlation>& phases) {
  Correlation hull = phases.front();
  for (const Correlation& phase : phases) {
    for (size_t digit = 0; digit < hull.axes.size(); ++digit) {
      WindowAxis& axis = hull.axes.at(digit);
      const WindowAxis& own = phase.axes.at(digit);
      axis.pixels = std::max(axis.pixels, own.pixels);
      axis.taps = std::max(axis.taps, own.taps);
    }
  }
  return hull;
}

/// A correlation whose pixels are those of all the phases, in the output's order.
Correlation union_of(const std::vector<Correlation>& phases) {
  Correlation whole = phases.front();
  for (size_t digit = 0; digit < whole.axes.size(); ++digit) {
    WindowAxis& axis = whole.axes.at(digit) = {.pixels = 0};
    for (const Correlation& phase : phases) {
      const WindowAxis& own = phase.axes.at(digit);
      axis.pixels = std::max(axis.pixels, own.origin + (own.pixels - 1) * own.step + 1);
    }
  }
  return whole;
}

Values strips_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const HopperLowering lowering(problem, device, scratch);
  const std::vector<Correlation>& phases = lowering.parts();
  bool fits = phases.size() <= gpu::kMostStripPhases && scratch.bytes <= kMostUnfoldedBytes;
  int64_t all_taps = 0, all_depth_taps = 0;
  for (const Correlation& phase : phases) {
    fits = fits && phase.taps() > 0 && !phase.is_weight_gradient() && phase.outputs % 8 == 0 &&
           suits_tile_map(phase.input) && suits_tile_map(output_images(problem, phase));
    all_taps += phase.taps();
    all_depth_taps += phase.axes[2].taps;
  }
  Values facts = tile_facts(problem, device, hull_of(phases));
  facts["traffic_bytes"] = product_facts(problem, product_of(problem, phases.front()), device).at("traffic_bytes");
  facts["work_percent"] = 100;
  facts.insert({{"fits_strips", fits},
                {"other_scratch_bytes", scratch.bytes},
                {"phases", std::ssize(phases)},
                {"all_taps", all_taps},
                {"all_depth_taps", all_depth_taps}});
  return facts;
}

void bind_phase(KernelStepBase& step, gpu::StripArguments& arguments, const v1::Problem& problem,
                const Correlation& phase, const Point& point, bool has_a_matrix_per_tap) {
  gpu::StripPhase& own = arguments.phases[arguments.phase_count++];
  step.bind(own.output_map, tile_map_of(output_images(problem, phase),
                                        {gpu::kStripOutputs, gpu::kStripColumns, point["tile_p"]}, true));
  for (int64_t digit = 0, taps_before = has_a_matrix_per_tap ? 1 : 0; const WindowAxis& axis : phase.axes) {
    own.origin[digit] = wrapped(axis.origin);
    own.pixels[digit] = wrapped(axis.pixels);
    own.lower[digit] = wrapped(axis.lower);
    own.taps[digit] = wrapped(axis.taps);
    own.first_tap += wrapped(axis.first_tap * taps_before);
    // These are the same in every phase.
    arguments.step[digit] = wrapped(axis.step);
    arguments.dilation[digit] = wrapped(axis.dilation);
    arguments.tap_steps[digit] = wrapped(axis.tap_step * taps_before);
    taps_before *= phase.other.extents.at(digit++);
  }
}

void bind_pipelines(KernelStepBase& step, gpu::StripArguments& arguments, const Point& point) {
  const gpu::u32 control = point.u32("control_offset");
  arguments.pixel_pipeline = {point.u32("stages"), point.u32("stage_bytes"), point.u32("strip_bytes"), control};
  arguments.weight_pipeline = {point.u32("weight_stages"), gpu::kStripWeightBytes, gpu::kStripWeightBytes,
                               control + gpu::kControlBytes};
  arguments.weights_offset = point.u32("weights_offset");
  arguments.weights_stay = point.u32("weights_stay");
  arguments.input_blocks = point.u32("input_blocks");
  arguments.row_bytes = point.u32("input_width") * gpu::kSlabRowBytes;
  step.step().set_shared_bytes(point.u32("shared_bytes"));
}

void build_strips(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const HopperLowering lowering(problem, device, scratch);
  const Correlation hull = hull_of(lowering.parts()), whole = union_of(lowering.parts());
  const HopperOperand filter = lowering.lower(lowering.parts().front(), scratch).work.b;
  const Product product = product_of(problem, whole, 1, true);

  KernelStep<gpu::StripArguments> step;
  gpu::StripArguments& arguments = step.arguments;
  step.bind(arguments.input_map,
            tile_map_of(hull.input, {gpu::kStripInputs, point["input_width"], point["input_height"]}, true));
  step.bind(arguments.filter_map, filter.map(gpu::kStripOutputs));
  for (const Correlation& phase : lowering.parts()) bind_phase(step, arguments, problem, phase, point, filter.batched);
  std::ranges::transform(whole.axes, arguments.size, [](const WindowAxis& axis) { return wrapped(axis.pixels); });
  arguments.depth_stride = wrapped(hull.axes[2].stride);
  arguments.l2_policy = kEvictNormal;
  bind_pipelines(step, arguments, point);
  bind_epilogue(step, arguments.epilogue, problem, product);
  arguments.strips = nest_of(
      {ceil_div(point["width"], point["tile_q"]), ceil_div(point["height"], point["tile_p"]), hull.axes[2].pixels});
  arguments.strip_count = point.u32("tiles");
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  arguments.workers = point.u32("workers");
  step.set_geometry(point["workers"] * point["slabs"], gpu::kStripThreads);
  step.step().set_dependent_launch(true);

  const v1::DataType type = hull.input.first.dtype;
  const std::string config = fmt::format(
      R"(
  static constexpr int kTileP = {};
  static constexpr bool kFilterKMajor = {};
{})",
      point["tile_p"], filter.k_major,
      wgmma_function({static_cast<int>(gpu::kStripColumns * point["tile_p"]), type, type, filter.k_major, true}));
  finish_step(step, problem, product, {kStripsHeader, "hopper_strips", "StripArguments", config, gpu::kStripThreads},
              point, plan);
}

}  // namespace

OwnFamily hopper_strips_family() {
  return {.name = "hopper_strips",
          .form = Form::kConv,
          .space = hopper_strips_space(),
          .revision = revision_of_headers({kStripsHeader, kRepackHeader, kUnfoldHeader}),
          .facts = strips_facts,
          .predict_us = predict_strips_us,
          .build = build_strips};
}

}  // namespace warptune::kernels
