#include <fmt/core.h>

#include "kernels/catalog/device_code.h"
#include "kernels/conv/families.h"
#include "kernels/conv/ring/arguments.h"
#include "kernels/conv/ring/space.h"
#include "kernels/conv/tiles.h"
#include "kernels/device/wgmma_text.h"
#include "kernels/gemm/formula.h"
#include "kernels/gemm/hopper/tensor_maps.h"

namespace warptune::kernels {
namespace {

/// What differs between the families.
struct RingKernel {
  std::string_view name;
  std::string_view path;
  int64_t stored_channels;  ///< By a thread at a time.
  bool has_groups;
};

constexpr RingKernel kDepthwiseRing{"hopper_depthwise", "kernels/conv/ring/depthwise.cuh", 2, true};
constexpr RingKernel kGroupedRing{"hopper_grouped", "kernels/conv/ring/grouped.cuh", 4, true};
constexpr RingKernel kNarrowRing{"hopper_narrow", "kernels/conv/ring/narrow.cuh", 8, false};

template <const RingKernel& kKernel>
const std::string& ring_header() {
  static const std::string kText = pasted_header(kKernel.path);
  return kText;
}

Values ring_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const Images& input = part.input;
  bool fits = plain_window(input, input.channels).runs().has_rows_aligned_to(16);
  for (size_t digit = 0; digit < input.extents.size(); ++digit) {
    const int64_t stride = input.strides.at(digit);
    fits &=
        input.extents.at(digit) == 1 || (input.extents.at(digit) > 0 && stride > 0 && stride < kLongestTmaStride / 2);
  }
  Values facts = tile_facts(problem, device, part);
  facts.insert({{"fits_tma", fits}, {"filter_has_runs", filter_window(part).runs().has_rows_aligned_to(16)}});
  return facts;
}

v1::TensorMap tile_map_of(const Correlation& part, const Point& point, bool swizzles) {
  const Images& input = part.input;
  Matrix first = input.first;
  first.advance(part.first_image * input.strides[3]);
  v1::TensorMap map;
  *map.mutable_base() = first.base;
  map.set_element_type(1);  // 16 bits.
  map.add_extents(input.channels);
  for (size_t digit = 0; digit < input.extents.size(); ++digit) {
    map.add_extents(digit == 3 ? part.images : input.extents.at(digit));
    // An axis of extent 1 needs a legal stride all the same.
    map.add_byte_strides(input.extents.at(digit) > 1 ? 2 * input.strides.at(digit) : round_up(2 * input.channels, 16));
  }
  for (const uint32_t extent :
       {point.u32("loaded_channels"), point.u32("input_width"), point.u32("input_height"), 1U, 1U})
    map.add_box(extent);
  map.set_swizzle_bytes(swizzles ? 128 : 0);
  return map;
}

template <const RingKernel& kKernel>
void build_ring_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  const Product product = product_of(problem, part, 1, true);
  KernelStep<gpu::RingArguments> step;
  gpu::RingArguments& arguments = step.arguments;
  step.bind(arguments.input_map, tile_map_of(part, point, !kKernel.has_groups));
  arguments.l2_policy = point.is("evict") ? kEvictFirst : kEvictNormal;
  std::ranges::copy(input_window(part).bounds, arguments.bounds);
  bind_window(step, arguments.filter, filter_window(part));
  bind_output_tiles(step, arguments, part, point);
  bind_epilogue(step, arguments.epilogue, problem, product);
  arguments.tile_count = point.u32("tiles");
  arguments.slabs = gpu::Divisor::of(point.u32("slabs"));
  arguments.workers = point.u32("workers");
  step.set_geometry(point["workers"] * point["slabs"], point["threads"]);
  step.step().set_shared_bytes(point.u32("shared_bytes"));

  std::string config =
      tile_config(part, point) + fmt::format(R"(
  static constexpr int kPieceP = {}, kPieceQ = {}, kSlab = {}, kLoadedChannels = {}, kGroupChannels = {};
  static constexpr int kThreads = {}, kStages = {}, kWeightBytes = {};
  static constexpr bool kHasGroups = {}, kFilterHasRuns = {}, kStoresVectors = {};
)",
                                             point["piece_p"], point["piece_q"], point["slab"],
                                             point["loaded_channels"], part.inputs, point["threads"], point["stages"],
                                             point["weight_bytes"], kKernel.has_groups, point.is("filter_has_runs"),
                                             stores_vectors(product.output, kKernel.stored_channels));
  if (!kKernel.has_groups) config += wgmma_function({64, part.input.first.dtype, part.input.first.dtype, true, true});
  const KernelText text{ring_header<kKernel>(), kKernel.name,   "RingArguments", config,
                        point["threads"],       point["blocks"]};
  finish_step(step, problem, product, text, static_cast<int>(point["architecture"]), plan);
}

template <const RingKernel& kKernel>
Family ring_family(Space&& space) {
  return {.name = kKernel.name,
          .form = Form::kConv,
          .space = std::move(space),
          .revision = revision_of_code(formula_library() + ring_header<kKernel>()),
          .facts = [](const v1::Problem& problem,
                      const v1::Device& device) { return ring_part_facts(problem, device, widest_part(problem)); },
          .predict_us = predict_ring_us,
          .build =
              [](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
                build_tiled_parts({kKernel.name, ring_part_facts, build_ring_part<kKernel>}, problem, device, point,
                                  plan);
              }};
}

}  // namespace

Family hopper_depthwise_family() { return ring_family<kDepthwiseRing>(hopper_depthwise_space()); }
Family hopper_grouped_family() { return ring_family<kGroupedRing>(hopper_grouped_space()); }
Family hopper_narrow_family() { return ring_family<kNarrowRing>(hopper_narrow_space()); }

}  // namespace warptune::kernels
