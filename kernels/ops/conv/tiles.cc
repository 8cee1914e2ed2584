#include "kernels/ops/conv/tiles.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/problem/dtype.h"
#include "kernels/ops/conv/fill/fill.h"
#include "kernels/ops/conv/total/arguments.h"

namespace warptune::kernels {

void declare_tile_facts(Space& space) {
  declare_product_facts(space);
  space
      .facts({"sums_pixels", "channels", "inputs", "outputs", "width", "height", "planes", "depth_taps", "taps_p",
              "taps_q", "stride_p", "stride_q", "dilation_p", "dilation_q", "held_operands", "loaded_operands"})
      .require("min(channels, inputs, planes, width, height, depth_taps, taps_p, taps_q) > 0",
               "there is nothing to sum")
      .require("max(stride_p, stride_q, taps_p * dilation_p, taps_q * dilation_q) <= 32", "the window reaches too far");
}

Values tile_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const auto& [width, height, depth] = part.axes;
  const Product product = product_of(problem, part, 1, true);
  const auto is_per_channel = [](const Matrix& each) { return each.row_stride == 0 && !each.row_steps; };
  const auto held =
      std::min<int64_t>(std::ranges::count_if(product.operands, is_per_channel), gpu::kHeldChannelOperands);
  Values facts = product_facts(problem, product, device);
  add_window_facts(problem, part, facts);
  facts.insert({{"sums_pixels", part.is_weight_gradient()},
                {"channels", part.groups * part.outputs},
                {"inputs", part.inputs},
                {"outputs", part.outputs},
                {"width", width.pixels},
                {"height", height.pixels},
                {"planes", depth.pixels * part.images},
                {"depth_taps", depth.taps},
                {"taps_p", height.taps},
                {"taps_q", width.taps},
                {"stride_p", height.stride},
                {"stride_q", width.stride},
                {"dilation_p", height.dilation},
                {"dilation_q", width.dilation},
                {"held_operands", held},
                {"loaded_operands", std::ssize(product.operands) - held}});
  return facts;
}

bool stores_vectors(const Matrix& output, int64_t channels) {
  const int64_t bytes = channels * output.element_bytes();
  return channels > 1 && bytes <= 16 && output.has_rows_aligned_to(bytes);
}

std::string tile_config(const Correlation& part, const Point& point) {
  return fmt::format(R"(
  using Element = {};
  static constexpr int kTileP = {}, kTileQ = {};
  static constexpr int kTapsP = {}, kTapsQ = {}, kStrideP = {}, kStrideQ = {}, kDilationP = {}, kDilationQ = {};)",
                     dtype_name(part.input.first.dtype), point["tile_p"], point["tile_q"], point["taps_p"],
                     point["taps_q"], point["stride_p"], point["stride_q"], point["dilation_p"], point["dilation_q"]);
}

Window other_window(const Correlation& part) {
  return part.is_weight_gradient() ? plain_window(part.other, part.other.channels) : filter_window(part);
}

void add_total_step(KernelStepBase& step, const v1::Problem& problem, const Product& product, const KernelText& text,
                    int64_t count, const Point& point, Plan& plan) {
  const std::string function = fmt::format("{}_total", text.function);
  step.set_geometry(ceil_div(count, 32), gpu::kTotalThreads);
  step.step().set_shared_bytes(0);
  finish_step(step, problem, product, {text.header, function, text.arguments_type, text.config, gpu::kTotalThreads},
              point, plan);
}

OwnFamily tiled_family(std::string_view name, Space space, std::string revision, PartFacts part_facts,
                       double (*predict_us)(const Point&), const BuildPart& build_part) {
  OwnFamily family{name, Form::kConv, std::move(space), std::move(revision), nullptr, predict_us};
  // The part with the most taps needs the most registers and shared memory, so what fits it also fits the others.
  family.facts = [=](const v1::Problem& problem, const v1::Device& device) {
    return part_facts(problem, device, std::ranges::max(correlations_of(problem), {}, &Correlation::taps));
  };
  family.build = [=](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
    fill_unreached(problem, device, Reach::kPhases, plan);
    for (const Correlation& part : correlations_of(problem)) {
      if (part.taps() > 0)
        build_part(problem, part, closest_point(family, part_facts(problem, device, part), point.config()), plan);
    }
  };
  return family;
}

}  // namespace warptune::kernels
