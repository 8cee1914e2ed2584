#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/experts/hopper/arguments.h"
#include "kernels/ops/experts/product.h"
#include "kernels/ops/families.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/rounding/rounding.h"
#include "kernels/ops/packed/unpack/unpack.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kExpertsHeader = "kernels/ops/experts/hopper/kernel.cuh";

void declare_expert_tile(Space& space) {
  space.let("unpacks", "is_packed and not is_rounded")
      .choose("wgmma", {0, 1})
      .require("wgmma or unpacks", "only weights that are unpacked in registers take mma.sync")
      .choose("consumers", {1, 2, 3})
      .choose("pingpong", {0, 1})
      .require("not pingpong or consumers == 2", "ping-pong takes two consumers")
      .choose("tile_m", {64, 128, 192, 256})
      .let("group_rows", "where(pingpong, tile_m, tile_m // consumers)")
      .require("group_rows % 64 == 0", "each consumer's outputs must be a multiple of 64")
      .prefer("tile_m < n + 64 and (consumers > 1 or tile_m <= 128)")
      .choose("tile_n", {8, 16, 32, 64, 96, 128, 160, 192, 224, 256})
      .require("wgmma or tile_n <= 64", "mma.sync takes at most 64 rows")
      // Real routes have larger groups than those that it is tuned on.
      .prefer("(wgmma or tile_n <= 16) and tile_n <= 2 * largest_group + 16 and tile_n >= min(largest_group, 64)")
      .choose("widths", {1, 2, 4})
      .require("tile_n % (8 * widths) == 0", "each width must be a multiple of 8")
      .require("widths == 1 or wgmma", "mma.sync has one width")
      .choose("cluster", {1, 2})
      .prefer("cluster == 1 or (2 * largest_group > 3 * tile_n and tile_n >= 64 and not unpacks)")
      .choose("blocks", {1, 2})
      .require("blocks == 1 or consumers <= 2", "three consumers fill an SM")
      .let("accumulators", "group_rows // 64 * products * tile_n // 2")
      .let("operand_registers",
           "where(is_rounded, 3 * tile_n // 4 + 4, where(not unpacks, 0, where(wgmma, 40 + panel_registers,"
           " tile_n // 2 + group_rows // 64 * products * panel_registers)))")
      .let("registers", "accumulators + 32 + max(operand_registers, epilogue_registers + formula_registers)")
      .let("launch_registers", "min(248, 512 // (blocks * (consumers + 1)) // 8 * 8)")
      .let("register_limit", "where(blocks == 2 or consumers == 1, launch_registers, where(consumers == 2, 232, 152))")
      .require("registers <= register_limit and (consumers < 3 or tile_n <= 192)",
               "the tile does not fit in the registers")
      // With four widths of an unpacking loop, the compiler serializes wgmma unless it has registers to spare.
      .let("has_room", "not unpacks or registers + 44 <= register_limit")
      .prefer("widths == where(tile_n >= 64 and has_room, 4, where(tile_n >= 32, 2, 1))")
      .choose("tile_k", {64, 128, 256})
      .require("tile_k >= 128 or not is_packed", "tile_k must be whole panels of 128")
      .require("tile_k == 128 or widths == 1 or not is_rounded", "several widths of rounded rows need a tile_k of 128")
      .let("slabs", "tile_k * element_bytes // 128")
      .let("steps", "ceil_div(k, tile_k)")
      .prefer("tile_k == where(is_packed, 128, 64) or (tile_n <= 32 and k % tile_k == 0)");
}

/// Shared memory has the stages, the staging buffers, the control block and the table of the groups.
void declare_expert_stages(Space& space) {
  space.let("strips", "tile_m // 16")
      .let("left_bytes", "where(unpacks, round_up(strips * tile_k // 128 * panel_bytes, 1024), 128 * tile_m * slabs)")
      .let("token_scales_offset", "products * left_bytes + 128 * tile_n * slabs")
      .let("weight_scales_offset", "token_scales_offset + is_rounded * round_up(4 * slabs * tile_n, 128)")
      .let("weight_scales_bytes", "is_rounded * strips * slabs * (panel_bytes - 2048)")
      .let("stage_bytes", "round_up(weight_scales_offset + products * weight_scales_bytes, 1024)")
      .let("is_staged", "has_whole_lines and tile_n >= 32")
      .let("other_bytes", "is_staged * consumers * 2 * staged_rows * 128 + control_bytes + table_bytes")
      // The driver takes 1 KiB of an SM for each block.
      .let("deepest", "(where(blocks == 2, shared_per_sm // 2 - 1024, shared_per_block) - other_bytes) // stage_bytes")
      .prefer("deepest >= 3")
      .knob("stages", {2, 3, 4, 6, 8, 12, gpu::kMaxStages}, "clamp(deepest, 2, max_stages)")
      .require("stages <= deepest", "the stages do not fit in shared memory")
      .prefer("stages >= 3")
      .let("shared_bytes", "stages * stage_bytes + other_bytes")
      // The weights are the first to leave L2, which suits those that one tile reads.
      .knob("evict", {0, 1}, "largest_group <= cluster * tile_n")
      .let("fewest_tiles", "max(used, m // tile_n) * ceil_div(n, tile_m)")
      // Short tiles cannot hide the wait for the next one's number.
      .knob("dynamic", {0, 1}, "steps >= 6 and largest_group > 8 and fewest_tiles > sm_count * blocks");
}

Space experts_space() {
  Space space = declare_grouped_facts();
  space.facts({"has_aligned_tokens", "has_aligned_weights", "left_k_major", "has_whole_lines"})
      .require("architecture == 90", "it needs a Hopper GPU")
      .require("min(m, n, k) > 0", "the product is empty")
      .require("has_aligned_tokens", "the rows of a must be whole, aligned pieces of 16 bytes")
      .require("has_aligned_weights", "the weights must have one layout, with aligned rows or columns")
      .let("staged_rows", std::to_string(gpu::kStagedRows))
      .let("control_bytes", std::to_string(gpu::kControlBytes))
      .let("max_stages", std::to_string(gpu::kMaxStages));
  declare_expert_tile(space);
  declare_expert_stages(space);
  space.compiled({"wgmma", "consumers", "pingpong", "tile_m", "blocks", "tile_k", "widths", "tile_n", "cluster"});
  return space;
}

Values experts_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const GroupedProduct work(problem, 90, scratch);
  Values facts = grouped_facts(problem, work, device, scratch.bytes);
  const bool is_k_major = work.dense.empty() || TmaAccess(work.dense[0]).k_major;
  const Matrix output = work.product.output.transposed();
  facts["has_aligned_tokens"] = work.tokens.has_pieces_of(16) && work.tokens.row_stride < int64_t{1} << 31;
  facts["has_aligned_weights"] = std::ranges::all_of(work.dense, [&](const Matrix& weights) {
    const TmaAccess access(weights);
    return !access.needs_repack && access.k_major == is_k_major;
  });
  facts["left_k_major"] = is_k_major;
  facts["has_whole_lines"] = output.element_bytes() == 2 && output.has_pieces_of(16);
  return facts;
}

double predict_experts_us(const Point& point) {
  constexpr double kLaunchUs = 3, kSustainedClock = 0.88, kBytesPerUsPerGb = 900;
  // In clocks of one SM.
  constexpr double kLoadedBytes = 42, kLoadLatency = 1400, kLeastStep = 150, kTileStart = 500, kStoredElements = 8;
  const double blocks = point.real("blocks"), sm_count = point.real("sm_count"), tile_m = point.real("tile_m");
  const TileFilling filling(point, point.real("tile_n") / point.real("widths"), point.real("cluster"));
  const double rows = filling.rows, outputs = tile_m * point.real("products");
  const double on_sm = std::ceil(filling.tiles / sm_count), sharing = std::min(blocks, on_sm);

  const double operands = point.is("unpacks") ? rows / 4 : (64 + rows * (1 + point.real("is_rounded") / 2)) / 4;
  const double multiplying = outputs / 64 * 4 * point.real("slabs") * std::max(rows / 2, operands);
  const bool is_alone = (point["consumers"] == 1 || point.is("pingpong")) && sharing == 1;
  const double unpacking = point.real("unpacks") * outputs * point.real("tile_k") *
                           (4 * point.real("pair_instructions") + (point.is("wgmma") ? 3 : rows / 4)) /
                           (is_alone ? 450 : 750);
  const double loading =
      (point.real("products") * point.real("left_bytes") / point.real("cluster") + 128 * rows * point.real("slabs")) /
      kLoadedBytes;
  const double waiting = kLoadLatency / (point.real("stages") - 1) / sharing;
  const double pause = point.is("is_rounded") && is_alone ? 1.7 : 1;
  const double step = std::max({pause * multiplying, unpacking, loading, waiting, kLeastStep}) +
                      0.1 * (multiplying + unpacking + loading);

  const double storing = kTileStart + tile_m * rows * (point.is("is_staged") ? 1 : 3) / kStoredElements *
                                          (1 + point.real("formula_instructions") / 16);
  const double exposed = point.is("pingpong") || sharing > 1 ? storing * (0.1 * on_sm + 1) : storing * on_sm;
  const double busy_us = (on_sm * point.real("steps") * step + exposed) / (kSustainedClock * point.real("clock_mhz"));
  const double memory_us = (point.real("traffic_bytes") + 2 * point.real("other_scratch_bytes")) /
                           (kBytesPerUsPerGb * point.real("gb_per_s"));
  return kLaunchUs + std::pow(std::pow(busy_us, 4) + std::pow(memory_us, 4), 0.25);
}

gpu::HopperConfig experts_config(const Point& point) {
  const auto number = [&](const HashedName& name) { return static_cast<int>(point[name]); };
  const int consumers = number("consumers");
  const bool moves_registers = point["register_limit"] > point["launch_registers"];
  const int consumer_registers = consumers == 2 && point["registers"] <= 224 ? 224 : number("register_limit");
  const int all_registers = (consumers + 1) * number("launch_registers");
  return {.element_bytes = number("element_bytes"),
          .promotes = point.is("is_rounded"),
          .left_k_major = point.is("left_k_major"),
          .right_k_major = true,
          .tile_m = number("tile_m"),
          .tile_n = number("tile_n"),
          .tile_k = number("tile_k"),
          .products = number("products"),
          .third_is_left = true,
          .consumers = consumers,
          .pingpong = point.is("pingpong"),
          .producer_registers = moves_registers ? all_registers - consumers * consumer_registers : 0,
          .consumer_registers = moves_registers ? consumer_registers : 0,
          .store_path = point.is("is_staged") ? gpu::StorePath::kPieces : gpu::StorePath::kDirect};
}

/// Declares a Config of the main loop for each width, and lists them in the kernel's own.
KernelText experts_text(const v1::Problem& problem, const GroupedProduct& work, const Point& point) {
  const v1::DataType type = work.tokens.dtype;
  const std::string format = work.packed.empty()
                                 ? ""
                                 : fmt::format(
                                       "\n  using Element = {};\n  static constexpr auto kFormat = {};\n"
                                       "  static constexpr bool kUsesWgmma = {}, kSwaps = true;",
                                       dtype_name(type), panel_format_source(packing_of(problem)), point.is("wgmma"));
  KernelText text{.header = kExpertsHeader,
                  .function = "hopper_experts",
                  .arguments_type = "HopperExpertsArguments",
                  .threads = 128 * point["consumers"] + gpu::kTokenThreads,
                  .blocks_per_sm = point["blocks"]};
  std::vector<std::string> names;
  gpu::HopperConfig config = experts_config(point);
  for (int64_t granules = 1; granules <= point["widths"]; ++granules) {
    config.tile_n = static_cast<int>(point["tile_n"] / point["widths"] * granules);
    names.push_back(fmt::format("Width{}", config.tile_n));
    text.declarations += fmt::format("struct {} {{{}{}\n}};\n", names.back(),
                                     hopper_config_source(config, type, type, point.is("unpacks")), format);
  }
  text.config = fmt::format(
      "\n  using Widths = WidthList<{}>;\n  static constexpr auto kHopper = {}::kHopper;"
      "\n  static constexpr auto kWeights = WeightKind::{};\n  static constexpr u32 kCluster = {};{}{}",
      fmt::join(names, ", "), names.back(),
      point.is("is_rounded") ? "kScaled"
      : point.is("unpacks")  ? "kPacked"
                             : "kDense",
      point["cluster"], format, affine_source(problem));
  return text;
}

void bind_expert_weights(KernelStep<gpu::HopperExpertsArguments>& step, const GroupedProduct& work, int product,
                         const Point& point) {
  gpu::HopperExpertsArguments& arguments = step.arguments;
  gpu::TensorMap& map = product == 0 ? arguments.left_map : arguments.third_map;
  gpu::TmaOperandArguments& operand = product == 0 ? arguments.left : arguments.third;
  const int64_t slab_rows = point.is("left_k_major") ? point["tile_m"] : point["tile_k"];
  operand.offset = product * point.u32("left_bytes");
  operand.slab_bytes = static_cast<gpu::u32>(slab_rows * gpu::kSlabRowBytes);
  operand.l2_policy = point.is("evict") ? kEvictFirst : kEvictNormal;
  if (work.packed.empty()) {
    const Matrix weights = TmaAccess(work.dense[product]).matrix;
    step.bind(map, operand_map_of(weights, slab_rows));
    operand.batched = weights.batch_stride != 0;
    arguments.pipeline.loaded_bytes += point.u32("left_bytes");
    return;
  }
  const Strips& weights = work.packed[product];
  const int64_t strips = point["strips"], panels = point["tile_k"] / kPanelInputs;
  arguments.strips_between_experts[product] = static_cast<gpu::u32>(weights.between_experts);
  arguments.pipeline.loaded_bytes += static_cast<gpu::u32>(strips * panels * point["panel_bytes"]);
  if (point.is("unpacks")) return step.bind(map, weights.panels_map(panels, strips));
  step.bind(map, weights.codes_map(strips));
  step.bind(arguments.weight_scales_maps[product], weights.scales_map(panels, strips));
  arguments.weight_scales_offsets[product] =
      point.u32("weight_scales_offset") + product * point.u32("weight_scales_bytes");
}

void build_experts(const v1::Problem& problem, const Point& point, Rest rest, Plan& plan) {
  Scratch scratch{&plan};
  const GroupedProduct work(problem, 90, scratch);
  KernelStep<gpu::HopperExpertsArguments> step;
  gpu::HopperExpertsArguments& arguments = step.arguments;
  bind_grouped(step, arguments.grouped, problem, work, point, rest);
  bind_epilogue(step, arguments.epilogue, problem, work.product);
  for (int product = 0; product < work.count(); ++product) bind_expert_weights(step, work, product, point);
  arguments.right.offset = point.u32("products") * point.u32("left_bytes");
  arguments.right.slab_bytes = point.u32("tile_n") * gpu::kSlabRowBytes;
  arguments.token_scales_offset = point.u32("token_scales_offset");
  arguments.steps = point.u32("steps");
  if (point.is("dynamic")) step.bind(arguments.scheduler.tile_counter, reserve_counters(plan, 4));
  arguments.pipeline.stages = point.u32("stages");
  arguments.pipeline.stage_bytes = point.u32("stage_bytes");
  arguments.staging.offset = point.u32("stages") * point.u32("stage_bytes");
  arguments.table_offset = point.u32("shared_bytes") - point.u32("table_bytes");
  arguments.pipeline.control_offset = arguments.table_offset - gpu::kControlBytes;

  const KernelText text = experts_text(problem, work, point);
  const int64_t cluster = point["cluster"];
  const int64_t clusters = std::min(most_tiles(point), point["sm_count"] * point["blocks"] / cluster);
  step.set_geometry(clusters * cluster, text.threads);
  step.step().set_cluster(point.u32("cluster"));
  step.step().set_shrink_to_resident(cluster > 1);
  step.step().set_shared_bytes(point.u32("shared_bytes"));
  step.step().set_dependent_launch(true);
  finish_step(step, problem, work.product, text, point, plan);
}

}  // namespace

OwnFamily hopper_experts_family(Rest rest) {
  return {.name = "hopper_experts",
          .form = Form::kGrouped,
          .space = experts_space(),
          .revision = revision_of_headers({kExpertsHeader, kRoundingHeader, kUnpackHeader}),
          .facts = experts_facts,
          .predict_us = predict_experts_us,
          .build = [rest](const v1::Problem& problem, const v1::Device&, const Point& point, Plan& plan) {
            build_experts(problem, point, rest, plan);
          }};
}

}  // namespace warptune::kernels
