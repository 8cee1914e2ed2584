#include <fmt/core.h>

#include <functional>

#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/families.h"
#include "kernels/ops/conv/ring/arguments.h"
#include "kernels/ops/conv/ring/space.h"
#include "kernels/ops/conv/tile_map.h"
#include "kernels/ops/conv/tiles.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

/// What differs between the families.
struct PipelinedKernel {
  std::string_view name;
  std::string_view path;
  int64_t stored_channels;  ///< The adjacent channels that a thread stores at once.
  bool has_dense_rows = false;
};

constexpr PipelinedKernel kPipelinedDepthwise{"hopper_depthwise", "kernels/ops/conv/ring/depthwise.cuh", 2};
constexpr PipelinedKernel kPipelinedGrouped{"hopper_grouped", "kernels/ops/conv/ring/grouped.cuh", 4};
constexpr PipelinedKernel kPipelinedImage{"hopper_image", "kernels/ops/conv/ring/image.cuh", 8, true};

/// Describes each dense row of the input as the channels of a single pixel, which lets TMA load it unchanged.
Images as_dense_rows(Images input) {
  input.channels *= std::exchange(input.extents[0], 1);
  input.channel_stride = 1;
  return input;
}

Values pipelined_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const Images& input = part.input;
  const WindowAxis& width = part.axes[0];
  Values facts = tile_facts(problem, device, part);
  facts.insert({{"fits_tma", suits_tile_map(input)},
                {"has_dense_rows", input.has_dense_rows() && suits_tile_map(as_dense_rows(input))},
                {"padded_width", std::max(input.extents[0], width.pixels * width.stride) + std::abs(width.lower)},
                {"filter_is_aligned", filter_window(part).runs().has_rows_aligned_to(16)}});
  return facts;
}

void bind_pipelined_input(KernelStep<gpu::TilePipelineArguments>& step, const PipelinedKernel& kernel,
                          const Correlation& part, const Point& point) {
  gpu::TilePipelineArguments& arguments = step.arguments;
  std::ranges::copy(input_window(part).bounds, arguments.bounds);
  if (kernel.has_dense_rows) {
    gpu::WindowBound& width = arguments.bounds[0];
    const auto channels = static_cast<gpu::u32>(part.inputs);
    arguments.row_skew = width.lower * channels % 8;
    width = {.lower = width.lower * channels - arguments.row_skew, .stride = width.stride * channels};
  }
  step.bind(arguments.input_map, tile_map_of(kernel.has_dense_rows ? as_dense_rows(part.input) : part.input,
                                             {point["loaded_channels"], point["input_width"], point["input_height"]},
                                             /*swizzles=*/false));
}

void build_pipelined_part(const PipelinedKernel& kernel, const v1::Problem& problem, const Correlation& part,
                          const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::TilePipelineArguments> step;
  gpu::TilePipelineArguments& arguments = step.arguments;
  bind_pipelined_input(step, kernel, part, point);
  arguments.l2_policy = point.is("evict") ? kEvictFirst : kEvictNormal;
  bind_window(step, arguments.filter, filter_window(part));
  bind_output_tiles(step, problem, product, part, point);
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  arguments.workers = point.u32("workers");
  if (point.is("dynamic")) step.bind(arguments.tile_counters, reserve_counters(plan, 4 * point["slabs"]));
  step.set_geometry(point["workers"] * point["slabs"], point["threads"]);

  std::string config = tile_config(part, point) +
                       fmt::format(R"(
  static constexpr int kPieceP = {}, kPieceQ = {}, kSlab = {}, kLoadedChannels = {}, kGroupChannels = {};
  static constexpr int kThreads = {}, kStages = {}, kWeightBytes = {};
  static constexpr bool kDenseRows = {}, kFilterIsAligned = {}, kStoresVectors = {}, kIsDynamic = {};
)",
                                   point["piece_p"], point["piece_q"], point["slab"], point["loaded_channels"],
                                   part.inputs, point["threads"], point["stages"], point["weight_bytes"],
                                   kernel.has_dense_rows, point.is("filter_is_aligned"),
                                   stores_vectors(product.output, kernel.stored_channels), point.is("dynamic"));
  if (kernel.has_dense_rows)
    config += wgmma_function({64, part.input.first.dtype, part.input.first.dtype, true, true, true});
  const KernelText text{kernel.path, kernel.name, "TilePipelineArguments", config, point["threads"], point["blocks"]};
  finish_step(step, problem, product, text, point, plan);
}

OwnFamily pipelined_family(const PipelinedKernel& kernel, Space space) {
  return tiled_family(kernel.name, std::move(space), revision_of_headers({kernel.path}), pipelined_part_facts,
                      predict_pipelined_us, std::bind_front(build_pipelined_part, kernel));
}

}  // namespace

OwnFamily hopper_depthwise_family() { return pipelined_family(kPipelinedDepthwise, hopper_depthwise_space()); }
OwnFamily hopper_grouped_family() { return pipelined_family(kPipelinedGrouped, hopper_grouped_space()); }
OwnFamily hopper_image_family() { return pipelined_family(kPipelinedImage, hopper_image_space()); }

}  // namespace warptune::kernels
