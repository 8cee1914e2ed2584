#include "kernels/mainloop/sm90/step.h"

#include <fmt/core.h>

#include <cstring>

#include "kernels/mainloop/config_source.h"
#include "kernels/mainloop/repack/repack.h"
#include "kernels/mainloop/scheduler.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ptx/wgmma_text.h"

namespace warptune::kernels {
namespace {

int64_t patch_groups(const Matrix& output) {
  return store_path_of(output) == gpu::StorePath::kDirect ? 4 : gpu::kSlabRowBytes / 8 / output.element_bytes();
}

/// The registers of a producer's and of a consumer's thread after setmaxnreg, or zeros if none are moved.
std::pair<int, int> register_split(const Point& point) {
  const int64_t consumers = point["consumers"], needed = point["registers"];
  if (point.is("loads_by_threads")) {
    if (needed <= 120) return {};
    const int64_t each = std::min(round_up(needed + 8, 8), point["register_limit"]);
    return {(512 - consumers * each) / (4 - consumers) / 8 * 8, each};
  }
  if (point["occupancy"] > 1 || consumers == 1) return {};
  if (consumers == 3) return {32, 160};
  return needed > 224 ? std::pair(24, 240) : std::pair(40, 232);
}

gpu::HopperConfig hopper_config(const Point& point) {
  const auto number = [&](const HashedName& name) { return static_cast<int>(point[name]); };
  const auto [producer_registers, consumer_registers] = register_split(point);
  return {.element_bytes = number("element_bytes"),
          .is_integer = point.is("is_integer"),
          .promotes = point.is("promotes"),
          .left_k_major = point.is("left_k_major"),
          .right_k_major = point.is("right_k_major"),
          .tile_m = number("tile_m"),
          .tile_n = number("tile_n"),
          .tile_k = number("tile_k"),
          .empty_slices = number("empty_slices"),
          .products = number("products"),
          .third_is_left = point["products"] > 1 && point.is("swap"),
          .consumers = number("consumers"),
          .pingpong = point.is("pingpong"),
          .loads_by_threads = point.is("loads_by_threads"),
          .producer_registers = producer_registers,
          .consumer_registers = consumer_registers,
          .dynamic = point.is("dynamic"),
          .splits_tiles = point.is("shares"),
          .settle = point.is("settle"),
          .store_path = static_cast<gpu::StorePath>(point["store_path"])};
}

void bind_operands(KernelStepBase& step, gpu::HopperArguments& arguments, const HopperProduct& work,
                   const Point& point) {
  const StageOperand left = stage_operand(point, true), right = stage_operand(point, false);
  const bool swap = point.is("swap");
  arguments.pipeline.loaded_bytes +=
      bind_operand(step, arguments.left_map, arguments.left, swap ? work.b : work.a, left, point);
  arguments.pipeline.loaded_bytes +=
      bind_operand(step, arguments.right_map, arguments.right, swap ? work.a : work.b, right, point);
  arguments.right.offset = point.u32("all_left_bytes");

  const int64_t own_bytes = ceil_div(point["all_left_bytes"], left.peers * left.readers) +
                            ceil_div(point["all_right_bytes"], right.peers * right.readers);
  arguments.prefetch_steps = static_cast<gpu::u32>(ceil_div(point["prefetch"] << 10, own_bytes));
}

void bind_output_maps(KernelStepBase& step, gpu::HopperArguments& arguments, const Matrix& output,
                      int64_t tile_columns) {
  const auto map_for = [&](int64_t columns) {
    return store_path_of(output) == gpu::StorePath::kTma ? tensor_map_of(output, 16, columns)
                                                         : tensor_map_of(output.transposed(), columns, 16);
  };
  const int64_t patch_columns = 8 * patch_groups(output);
  step.bind(arguments.output_map, map_for(patch_columns));
  if (const int64_t tail = tile_columns % patch_columns; tail > 0) step.bind(arguments.output_tail_map, map_for(tail));
}

void add_reduction_step(const v1::Problem& problem, const Product& product, const gpu::SchedulerArguments& scheduler,
                        const v1::Address& partial_sums, int tile_warps, const Point& point, Plan& plan) {
  KernelStep<gpu::SettleArguments> step;
  std::memcpy(&step.arguments.scheduler, &scheduler, sizeof scheduler);  // With its zeroed padding.
  step.bind(step.arguments.scheduler.partial_sums, partial_sums);
  bind_epilogue(step, step.arguments.epilogue, problem, product);
  mark_rows(step, step.arguments.epilogue, point);
  const int64_t elements = point["tail"] * point["cluster"] * point["tile_m"] * point["tile_n"];
  step.set_geometry(elements / 4 / gpu::kSettleThreads, gpu::kSettleThreads);
  step.step().set_dependent_launch(true);
  const std::string config =
      fmt::format(R"(
  using Acc = {acc};
  static constexpr int kTileM = {m}, kTileN = {n}, kTileWarps = {warps};)",
                  fmt::arg("acc", point.is("is_integer") ? "i32" : "f32"), fmt::arg("m", point["tile_m"]),
                  fmt::arg("n", point["tile_n"]), fmt::arg("warps", tile_warps));
  finish_step(step, problem, product,
              {"kernels/mainloop/reduction.cuh", "settle", "SettleArguments", config, gpu::kSettleThreads}, point,
              plan);
}

}  // namespace

std::string hopper_config_source(const gpu::HopperConfig& config, v1::DataType left, v1::DataType right,
                                 bool left_in_registers) {
  const std::string fields = WARPTUNE_CONFIG_SOURCE(
      HopperConfig, config, element_bytes, is_integer, promotes, left_k_major, right_k_major, tile_m, tile_n, tile_k,
      empty_slices, products, third_is_left, consumers, pingpong, loads_by_threads, producer_registers,
      consumer_registers, dynamic, splits_tiles, settle, store_path);
  return "\n  static constexpr auto kHopper = " + fields + ";" +
         wgmma_function({config.tile_n, left, right, config.left_k_major, config.right_k_major, left_in_registers});
}

StageOperand stage_operand(const Point& point, bool left) {
  const auto own = [&](std::string_view name) { return point[fmt::format("{}_{}", left ? "left" : "right", name)]; };
  const int64_t left_total = point.is("swap") ? point["b_total_bytes"] : point["a_total_bytes"];
  const int64_t right_total = point.is("swap") ? point["a_total_bytes"] : point["b_total_bytes"];
  const int64_t across = std::min(point["band"], point["across"]);
  const int64_t along =
      std::min(ceil_div(point["clusters"], across), point[point.is("order") ? "row_tiles" : "column_tiles"]);
  return {
      .slab_rows = own("k_major") != 0 ? own("rows") : point["tile_k"],
      .slab_bytes = own("slab"),
      .tile_bytes = own("bytes"),
      .peers = left ? point["cluster_n"] : point["cluster_m"],
      .peer_step = left ? point["cluster_m"] : 1,
      .readers = point.is("order") == left ? across : along,
      .is_larger = (left_total > right_total) == left,
      .row_bytes = gpu::kSlabRowBytes - (own("k_major") != 0 && point["slabs"] == 1 ? 32 * point["empty_slices"] : 0)};
}

v1::TensorMap stage_map(const HopperOperand& operand, const StageOperand& side, int64_t rows, const Point& point) {
  v1::TensorMap boxes = operand.map(rows);
  // Measured on tiled and im2col loads: a box that is narrower than its swizzle still lands in rows of 128 bytes.
  boxes.set_box(0, static_cast<uint32_t>(side.row_bytes / point["element_bytes"]));
  return boxes;
}

void bind_sharing(gpu::TmaOperandArguments& arguments, const StageOperand& side, const Point& point) {
  arguments.l2_policy = side.is_larger && point.is("evict") ? kEvictFirst : kEvictNormal;
  arguments.readers = gpu::Divisor::of(static_cast<gpu::u32>(side.readers));
  for (int64_t peer = 0; peer < side.peers; ++peer) arguments.peers |= 1U << peer * side.peer_step;
}

gpu::u32 bind_operand(KernelStepBase& step, gpu::TensorMap& map, gpu::TmaOperandArguments& arguments,
                      const HopperOperand& operand, const StageOperand& side, const Point& point) {
  arguments.slab_bytes = static_cast<gpu::u32>(side.slab_bytes);
  if (!operand.map) return 0;
  step.bind(map, stage_map(operand, side, side.slab_rows / side.peers, point));
  bind_sharing(arguments, side, point);
  arguments.batched = operand.batched;
  arguments.slab_rows = static_cast<gpu::u32>(side.slab_rows);
  arguments.share_rows = static_cast<gpu::u32>(side.slab_rows / side.peers);
  return static_cast<gpu::u32>(side.tile_bytes / side.slab_bytes * side.slab_rows * side.row_bytes);
}

void bind_edge_map(KernelStepBase& step, gpu::TrimmedArguments& arguments, const HopperProduct& work,
                   const Point& point, bool left) {
  const bool is_a = left != point.is("swap");
  const HopperOperand& operand = is_a ? work.a : work.b;
  if (!operand.k_major) return;
  gpu::TensorMap& map = left ? arguments.left_edge_map : arguments.right_edge_map;
  if (is_a) step.step().set_edge_map_offset(step.offset_of(&map));
  const StageOperand side = stage_operand(point, left);
  const int64_t last_rows = point[left ? "rows" : "columns"] % (side.slab_rows / side.peers);
  if (last_rows > 0) step.bind(map, stage_map(operand, side, last_rows, point));
}

Values hopper_facts(const v1::Problem& problem, const HopperProduct& work, const v1::Device& device,
                    int64_t scratch_bytes) {
  Values facts = product_facts(problem, work.product, device);
  facts.insert({{"a_k_major", work.a.k_major},
                {"b_k_major", work.b.k_major},
                {"masks_sums", masks_sums(problem, work.product)},
                {"other_scratch_bytes", scratch_bytes}});
  for (const bool swap : {false, true}) {
    const Product product = work.product.oriented(swap);
    const int64_t groups = patch_groups(product.output);
    const EpilogueNeeds held(product, groups, Fetching::kHeld), staged(product, groups, Fetching::kStaged);
    const std::string suffix = swap ? "_swapped" : "_plain";
    facts["store_path" + suffix] = static_cast<int>(store_path_of(product.output));
    facts["epilogue_registers" + suffix] = held.registers;
    facts["staged_registers" + suffix] = staged.registers;
    facts["staged_bytes" + suffix] = staged.staged_bytes;
  }
  return facts;
}

HopperOperand matrix_operand(const Matrix& operand, Scratch& scratch) {
  const TmaAccess access(operand);
  const Matrix matrix = access.needs_repack ? repack(access.matrix, scratch) : access.matrix;
  return {access.k_major, matrix.batch_stride != 0, [matrix](int64_t rows) { return operand_map_of(matrix, rows); }};
}

HopperProduct matrix_product(const Product& product, Scratch& scratch) {
  return {product, matrix_operand(product.left, scratch), matrix_operand(product.right, scratch)};
}

void finish_hopper_step(KernelStepBase& step, gpu::HopperArguments& arguments, const v1::Problem& problem,
                        const HopperProduct& work, KernelText text, const Point& point, Plan& plan) {
  const Product product = work.product.oriented(point.is("swap"));
  const gpu::HopperConfig config = hopper_config(point);
  bind_operands(step, arguments, work, point);
  const v1::Address partial_sums =
      bind_scheduler(step, arguments.scheduler, point, config.threads(), config.tile_warps(), plan);
  if (point.is("dynamic")) {
    arguments.scheduler.static_tiles = static_cast<gpu::u32>(ceil_div(point["stages"], point["steps"]));
    step.bind(arguments.scheduler.tile_counter, reserve_counters(plan, 4));
  }
  bind_epilogue(step, arguments.epilogue, problem, product);
  if (store_path_of(product.output) >= gpu::StorePath::kTma)
    bind_output_maps(step, arguments, product.output, point["store_n"]);

  arguments.pipeline.stages = point.u32("stages");
  arguments.pipeline.stage_bytes = point.u32("stage_bytes");
  arguments.pipeline.control_offset = point.u32("control_offset");
  arguments.staging = {.offset = point.u32("staging_offset"),
                       .buffers = point.u32("buffers"),
                       .slots_offset = point.u32("slots_offset")};
  const int64_t last_run = point.is("shares") ? point["tail"] * point["steps"] / point["sharers"] : point["steps"];
  arguments.handoff_steps = static_cast<gpu::u32>(last_run * point["handoff"] / 100);
  step.step().set_shared_bytes(point.u32("shared_bytes"));

  text.config.insert(0, hopper_config_source(config, product.left.dtype, product.right.dtype,
                                             point.is("transposes") || point.is("is_packed")));
  text.threads = config.threads();
  text.blocks_per_sm = point["occupancy"];
  text.fetching = point.is("staged") ? Fetching::kStaged : Fetching::kHeld;
  finish_step(step, problem, product, text, point, plan);
  if (point.is("settle"))
    add_reduction_step(problem, product, arguments.scheduler, partial_sums, config.tile_warps(), point, plan);
}

}  // namespace warptune::kernels
