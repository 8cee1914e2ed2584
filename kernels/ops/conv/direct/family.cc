#include <fmt/core.h>

#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/conv/direct/arguments.h"
#include "kernels/ops/conv/direct/space.h"
#include "kernels/ops/conv/families.h"
#include "kernels/ops/conv/tiles.h"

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

void build_direct_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const auto divisor = [&](std::string_view name) { return gpu::Divisor::of(std::max(1U, point.u32(name))); };
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::DirectArguments> step;
  gpu::DirectArguments& arguments = step.arguments;
  bind_window(step, arguments.input, input_window(part));
  bind_window(step, arguments.other, other_window(part));
  bind_output_tiles(step, problem, product, part, point);
  arguments.row_stride = part.input.strides[1];
  arguments.depth_taps = point.u32("depth_taps");
  arguments.outputs = divisor("outputs");
  arguments.chunks = divisor("chunks");
  arguments.vectors = point.u32("vectors");
  arguments.block_vectors = divisor("block_vectors");
  arguments.vector_blocks = divisor("vector_blocks");
  arguments.block_workers = point.u32("block_workers");
  arguments.workers = point.u32("worker_blocks") * point.u32("block_workers");
  arguments.vector_weights = divisor("vector_weights");
  arguments.vector_pitch = point.u32("vector_pitch");
  step.set_geometry(point["worker_blocks"] * point["vector_blocks"], gpu::kDirectThreads);

  const std::string config = direct_config(part, product, point);
  KernelText text{kDirectHeader, "direct_conv", "DirectArguments", config, gpu::kDirectThreads, point["blocks"]};
  if (!part.is_weight_gradient()) return finish_step(step, problem, product, text, point, plan);
  text.header = kDirectGradientHeader;
  step.bind(arguments.partial_sums, reserve_scratch(plan, point["partial_bytes"]));
  step.step().set_shared_bytes(0);
  finish_step(step, problem, product, text, point, plan);
  add_total_step(step, problem, product, text, point["weights"] * point["vectors"], point, plan);
}

}  // namespace

OwnFamily direct_conv_family() {
  return tiled_family("direct_conv", direct_space(), revision_of_headers({kDirectHeader, kDirectGradientHeader}),
                      direct_part_facts, predict_direct_us, build_direct_part);
}

}  // namespace warptune::kernels
