#include "kernels/gemm/hopper/family.h"

#include <fmt/core.h>

#include "kernels/catalog/device_code.h"
#include "kernels/conv/families.h"
#include "kernels/conv/hopper/arguments.h"
#include "kernels/conv/hopper/lowering.h"
#include "kernels/conv/unfold/unfold.h"
#include "kernels/gemm/parts.h"

namespace warptune::kernels {
namespace {

const std::string& hopper_conv_header() {
  static const std::string kText = pasted_header("kernels/conv/hopper/kernel.cuh");
  return kText;
}

Space hopper_conv_space() {
  Space space;
  space.facts({"fits_tma", "sums_pixels"})
      .require("fits_tma",
               "TMA cannot load these windows: the stride, the padding or the dilation is too large, a group's "
               "channels are not aligned, or this is a weight gradient of other than 16 bits");
  space = hopper_space(std::move(space));
  space
      .require("not sums_pixels or (tile_n % 64 == 0 and not swap)",
               "a weight gradient takes whole slabs of channels, unswapped")
      .require("sums_pixels or batch == 1 or k % tile_k == 0", "tile_k must divide a group's channels");
  return space;
}

Values hopper_part_facts(const v1::Problem& problem, const v1::Device& device, const HopperLowering& lowering,
                         const Correlation& part, int64_t shared_bytes) {
  Scratch scratch{.bytes = shared_bytes};
  const auto [work, as_loaded] = lowering.lower(part, scratch);
  Values facts = hopper_facts(problem, work, device, scratch.bytes);
  add_window_facts(problem, part, facts);
  facts["fits_tma"] = lowering.fits() && scratch.bytes <= kMostUnfoldedBytes;
  facts["sums_pixels"] = part.is_weight_gradient();
  if (!part.is_weight_gradient()) {
    facts["k"] = as_loaded.taps() == 0 ? 0 : as_loaded.inputs;
    facts["taps"] = as_loaded.taps();
  }
  return facts;
}

Values hopper_conv_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const HopperLowering lowering(problem, device, scratch);
  return hopper_part_facts(problem, device, lowering, largest_of(lowering.parts()), scratch.bytes);
}

gpu::Im2colArguments im2col_arguments(const Correlation& part, int64_t tile_k) {
  const auto u32 = [](int64_t value) { return static_cast<gpu::u32>(value); };
  const int64_t blocks = ceil_div(part.inputs, part.is_weight_gradient() ? gpu::kSlabRowBytes / 2 : tile_k);
  gpu::Im2colArguments arguments{.pixels = nest_of(part.pixels()),
                                 .terms = nest_of({blocks, part.axes[0].taps, part.axes[1].taps}),
                                 .last_term = u32(blocks * part.taps() - 1),
                                 .group_channels = u32(part.inputs),
                                 .group_rows = u32(part.pass == v1::Conv::PASS_DGRAD ? 0 : part.outputs),
                                 .group_steps = u32(part.pass == v1::Conv::PASS_DGRAD ? blocks : 0)};
  for (int64_t digit = 0, taps_before = 1; const WindowAxis& axis : part.axes) {
    arguments.lower[digit] = static_cast<gpu::i32>(axis.lower);
    arguments.stride[digit] = u32(axis.stride);
    arguments.dilation[digit] = u32(axis.dilation);
    arguments.first_tap += static_cast<gpu::i32>(axis.first_tap * taps_before);
    arguments.tap_steps[digit] = static_cast<gpu::i32>(axis.tap_step * taps_before);
    taps_before *= part.other.extents.at(digit++);
  }
  return arguments;
}

void build_hopper_part(const v1::Problem& problem, const HopperLowering& lowering, const Correlation& part,
                       const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const auto [work, as_loaded] = lowering.lower(part, scratch);
  KernelStep<gpu::HopperConvArguments> step;
  step.arguments.im2col = im2col_arguments(as_loaded, point["tile_k"]);
  const std::string config = fmt::format(R"(
  using Loader = {}<Config>;
  static constexpr int kRank = {};
  static constexpr bool kSwapped = {};)",
                                         part.is_weight_gradient() ? "WeightGradientLoader" : "CorrelationLoader",
                                         as_loaded.rank, point.is("swap"));
  finish_hopper_step(step, step.arguments.hopper, problem, work,
                     {hopper_conv_header(), "hopper_conv", "HopperConvArguments", config}, point, plan);
}

void build_hopper_conv(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const HopperLowering lowering(problem, device, scratch);
  WorkspaceReuse reuse(plan);
  for (const Correlation& part : lowering.parts()) {
    reuse.rewind();
    if (part.taps() == 0) {
      build_portable_part(problem, device, part, {}, plan);
      continue;
    }
    build_part(family_named("hopper_conv", problem), hopper_part_facts(problem, device, lowering, part, scratch.bytes),
               parse_config(point.config()),
               [&](const Point& own) { build_hopper_part(problem, lowering, part, own, plan); });
  }
  reuse.finish();
}

}  // namespace

Family hopper_conv_family() {
  return {.name = "hopper_conv",
          .operation = v1::Problem::kConv,
          .space = hopper_conv_space(),
          .revision = revision_of_code(formula_library() + hopper_conv_header() + repack_header() + unfold_header()),
          .facts = hopper_conv_facts,
          .predict_us = predict_hopper_us,
          .build = build_hopper_conv};
}

}  // namespace warptune::kernels
