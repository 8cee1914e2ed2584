#include "kernels/ops/conv/hopper/step.h"

#include <fmt/core.h>

#include "kernels/ops/conv/unfold/unfold.h"

namespace warptune::kernels {
namespace {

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

}  // namespace

Space window_space() {
  Space space;
  space.facts({"fits_tma", "sums_pixels"})
      .require("fits_tma",
               "TMA cannot load these windows: the stride, the padding or the dilation is too large, a group's "
               "channels are not aligned, or this is a weight gradient of other than 16 bits");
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

std::string bind_windows(gpu::Im2colArguments& arguments, const Correlation& as_loaded, const Point& point) {
  arguments = im2col_arguments(as_loaded, point["tile_k"]);
  if (as_loaded.is_weight_gradient())
    return fmt::format("\n  using Loader = WeightGradientLoader<kHopper, {}>;", as_loaded.rank);
  return fmt::format("\n  using Loader = CorrelationLoader<kHopper, {}, {}>;", as_loaded.rank, point.is("swap"));
}

}  // namespace warptune::kernels
