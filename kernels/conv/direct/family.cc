#include <fmt/core.h>

#include "kernels/catalog/device_code.h"
#include "kernels/conv/direct/arguments.h"
#include "kernels/conv/direct/space.h"
#include "kernels/conv/families.h"
#include "kernels/conv/window.h"
#include "kernels/gemm/formula.h"
#include "kernels/gemm/parts.h"
#include "kernels/gemm/portable/step.h"
#include "kernels/problem/dtype.h"
#include "kernels/problem/problem.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kLargestDirectGroup = 1024;  ///< Inputs times outputs.
constexpr int64_t kLongestDirectReach = 32;

const std::string& direct_header(bool sums_pixels) {
  static const std::string kCorrelate = pasted_header("kernels/conv/direct/correlate.cuh");
  static const std::string kGradient = pasted_header("kernels/conv/direct/gradient.cuh");
  return sums_pixels ? kGradient : kCorrelate;
}

bool suits_direct(const v1::Problem& problem, const Correlation& part) {
  const v1::DataType type = part.input.first.dtype;
  const auto reach = [](const WindowAxis& axis) { return std::max(axis.stride, axis.taps * axis.dilation); };
  return (dtype_bytes(type) == 2 || type == v1::DATA_TYPE_F32) && flops_of(problem) > 0 &&
         part.inputs * part.outputs <= kLargestDirectGroup &&
         std::max(reach(part.axes[0]), reach(part.axes[1])) <= kLongestDirectReach;
}

Values direct_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const auto& [width, height, depth] = part.axes;
  const bool depthwise = part.inputs == 1 && part.outputs == 1;
  Values facts = product_facts(problem, product_of(problem, part, 1, true), device);
  add_window_facts(problem, part, facts);
  facts.insert({{"is_suited", suits_direct(problem, part) && part.taps() > 0},
                {"sums_pixels", part.is_weight_gradient()},
                {"channels_last", part.input.channel_stride <= part.input.strides[0] || part.input.extents[0] == 1},
                {"channels", part.groups * part.outputs},
                {"inputs", part.inputs},
                {"outputs", part.outputs},
                {"input_vector", widest_copy(plain_window(part.input, depthwise ? part.groups : part.inputs).runs())},
                {"gradient_vector", widest_copy(plain_window(part.other, part.other.channels).runs())},
                {"width", width.pixels},
                {"height", height.pixels},
                {"planes", depth.pixels * part.images},
                {"depth_taps", depth.taps},
                {"taps_p", height.taps},
                {"taps_q", width.taps},
                {"stride_p", height.stride},
                {"stride_q", width.stride},
                {"dilation_p", height.dilation},
                {"dilation_q", width.dilation}});
  return facts;
}

Values direct_conv_facts(const v1::Problem& problem, const v1::Device& device) {
  // The part with the most taps needs the most registers and shared memory, so what fits it fits the others.
  const std::vector<Correlation> parts = correlations_of(problem);
  return direct_part_facts(problem, device, *std::ranges::max_element(parts, {}, &Correlation::taps));
}

std::string direct_config(const Correlation& part, const Product& product, const Point& point) {
  const int64_t vector_bytes = point["vector"] * product.output.element_bytes();
  return fmt::format(R"(
  using Element = {};
  static constexpr int kVector = {}, kChunk = {}, kTileP = {}, kTileQ = {};
  static constexpr int kTapsP = {}, kTapsQ = {}, kStrideP = {}, kStrideQ = {}, kDilationP = {}, kDilationQ = {};
  static constexpr bool kDepthwise = {}, kStoresVectors = {};
  static constexpr i64 kPixelStride = {};)",
                     dtype_name(product.left.dtype), point["vector"], point["chunk"], point["tile_p"], point["tile_q"],
                     point["taps_p"], point["taps_q"], point["stride_p"], point["stride_q"], point["dilation_p"],
                     point["dilation_q"], point.is("depthwise"),
                     point["vector"] > 1 && vector_bytes <= 16 && product.output.has_rows_aligned_to(vector_bytes),
                     part.input.strides[0]);
}

void bind_direct(KernelStep<gpu::DirectArguments>& step, const Correlation& part, const Point& point) {
  const auto divisor = [&](std::string_view name) { return gpu::Divisor::of(std::max(1U, point.u32(name))); };
  gpu::DirectArguments& arguments = step.arguments;
  bind_window(step, arguments.input, input_window(part));
  bind_window(step, arguments.other,
              part.is_weight_gradient() ? plain_window(part.other, part.other.channels) : filter_window(part));
  arguments.row_stride = part.input.strides[1];
  arguments.width = point.u32("width");
  arguments.height = point.u32("height");
  arguments.depth = static_cast<gpu::u32>(part.axes[2].pixels);
  arguments.depth_taps = point.u32("depth_taps");
  arguments.outputs = divisor("outputs");
  arguments.chunks = divisor("chunks");
  arguments.vectors = point.u32("vectors");
  arguments.lanes = divisor("lanes");
  arguments.lane_blocks = divisor("lane_blocks");
  arguments.crew = point.u32("crew");
  arguments.workers = point.u32("crews") * point.u32("crew");
  arguments.tiles =
      nest_of({ceil_div(point["width"], point["tile_q"]), ceil_div(point["height"], point["tile_p"]), arguments.depth});
  arguments.tile_count = point.u32("tiles");
  arguments.lane_weights = divisor("lane_weights");
  arguments.lane_pitch = point.u32("lane_pitch");
  step.step().set_dependent_launch(point["architecture"] >= 90);
}

void build_direct_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  const v1::Address partial_sums = reserve_scratch(plan, point["partial_bytes"]);
  const auto add_step = [&](std::string_view function, int64_t blocks, int64_t threads, int64_t blocks_per_sm) {
    KernelStep<gpu::DirectArguments> step;
    bind_direct(step, part, point);
    bind_epilogue(step, step.arguments.epilogue, problem, product);
    if (part.is_weight_gradient()) {
      step.bind(step.arguments.partial_sums, partial_sums);
    } else {
      step.step().set_shared_bytes(point.u32("shared_bytes"));
    }
    step.set_geometry(blocks, threads);
    const KernelText text{direct_header(part.is_weight_gradient()), function, "DirectArguments",
                          direct_config(part, product, point),      threads,  blocks_per_sm};
    finish_step(step, problem, product, text, static_cast<int>(point["architecture"]), plan);
  };
  add_step("direct_conv", point["crews"] * point["lane_blocks"], gpu::kDirectThreads, point["blocks"]);
  if (part.is_weight_gradient())
    add_step("direct_conv_total", ceil_div(point["weights"] * point["vectors"], 32), gpu::kTotalThreads, 1);
}

void build_direct_conv(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  for (const Correlation& part : correlations_of(problem)) {
    if (part.taps() == 0) {
      build_portable_part(problem, device, part, {}, plan);
      continue;
    }
    build_part(family_named("direct_conv", problem), direct_part_facts(problem, device, part),
               parse_config(point.config()), [&](const Point& own) { build_direct_part(problem, part, own, plan); });
  }
}

}  // namespace

Family direct_conv_family() {
  return {.name = "direct_conv",
          .operation = v1::Problem::kConv,
          .space = direct_space(),
          .revision = revision_of_code(formula_library() + direct_header(false) + direct_header(true)),
          .facts = direct_conv_facts,
          .predict_us = predict_direct_us,
          .build = build_direct_conv};
}

}  // namespace warptune::kernels
