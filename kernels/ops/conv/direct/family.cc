#include <fmt/core.h>

#include "kernels/epilogue/formula.h"
#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/conv/direct/arguments.h"
#include "kernels/ops/conv/direct/space.h"
#include "kernels/ops/conv/families.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ops/conv/total/arguments.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kDirectHeader = "kernels/ops/conv/direct/correlate.cuh";
constexpr std::string_view kDirectGradientHeader = "kernels/ops/conv/direct/gradient.cuh";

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

void bind_direct(KernelStep<gpu::DirectArguments>& step, const Correlation& part, const Point& point) {
  const auto divisor = [&](std::string_view name) { return gpu::Divisor::of(std::max(1U, point.u32(name))); };
  gpu::DirectArguments& arguments = step.arguments;
  bind_tiles(step, arguments, part, point);
  bind_window(step, arguments.other,
              part.is_weight_gradient() ? plain_window(part.other, part.other.channels) : filter_window(part));
  arguments.depth_taps = point.u32("depth_taps");
  arguments.outputs = divisor("outputs");
  arguments.chunks = divisor("chunks");
  arguments.vectors = point.u32("vectors");
  arguments.block_vectors = divisor("block_vectors");
  arguments.vector_blocks = divisor("vector_blocks");
  arguments.block_workers = point.u32("block_workers");
  arguments.workers = point.u32("worker_blocks") * point.u32("block_workers");
  arguments.tile_count = point.u32("tiles");
  arguments.vector_weights = divisor("vector_weights");
  arguments.vector_pitch = point.u32("vector_pitch");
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
    const KernelText text{part.is_weight_gradient() ? kDirectGradientHeader : kDirectHeader,
                          function,
                          "DirectArguments",
                          direct_config(part, product, point),
                          threads,
                          blocks_per_sm};
    finish_step(step, problem, product, text, static_cast<int>(point["architecture"]), plan);
  };
  add_step("direct_conv", point["worker_blocks"] * point["vector_blocks"], gpu::kDirectThreads, point["blocks"]);
  if (part.is_weight_gradient())
    add_step("direct_conv_total", ceil_div(point["weights"] * point["vectors"], 32), gpu::kTotalThreads, 1);
}

}  // namespace

OwnFamily direct_conv_family() {
  return {.name = "direct_conv",
          .form = Form::kConv,
          .space = direct_space(),
          .revision = revision_of_headers({kDirectHeader, kDirectGradientHeader}),
          .facts = [](const v1::Problem& problem,
                      const v1::Device& device) { return direct_part_facts(problem, device, widest_part(problem)); },
          .predict_us = predict_direct_us,
          .build =
              [](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
                build_tiled_parts({family_made_by<direct_conv_family>(), direct_part_facts, build_direct_part}, problem,
                                  device, point, plan);
              }};
}

}  // namespace warptune::kernels
