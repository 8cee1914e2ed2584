#include <fmt/core.h>

#include <algorithm>

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/families.h"
#include "kernels/ops/conv/hopper/lowering.h"
#include "kernels/ops/conv/strips/arguments.h"
#include "kernels/ops/conv/strips/space.h"
#include "kernels/ops/conv/tile_map.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/conv/unfold/unfold.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kStripsHeader = "kernels/ops/conv/strips/kernel.cuh";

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
