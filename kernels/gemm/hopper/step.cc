#include "kernels/gemm/hopper/step.h"

#include <fmt/core.h>

#include "kernels/device/wgmma_text.h"
#include "kernels/gemm/division.h"
#include "kernels/gemm/hopper/tensor_maps.h"
#include "kernels/gemm/repack/repack.h"

namespace warptune::kernels {
namespace {

// The encodings that createpolicy gives.
constexpr gpu::u64 kEvictNormal = 0x1000000000000000;
constexpr gpu::u64 kEvictFirst = 0x12F0000000000000;

int64_t patch_groups(const Matrix& output) {
  return store_path_of(output) == gpu::StorePath::kDirect ? 4 : gpu::kSlabRowBytes / 8 / output.element_bytes();
}

/// The producer is one warp, or a whole warpgroup where it must hand its registers to the consumers.
struct Roles {
  explicit Roles(const Point& point) : threads(128 * point["consumers"] + 32) {
    if (point["occupancy"] == 2 || point["consumers"] == 1) return;
    threads += 96;
    consumer_registers = point["consumers"] == 3 ? 160 : point["registers"] > 224 ? 240 : 232;
    producer_registers = (point["consumers"] == 3 ? 512 : 504) - point["consumers"] * consumer_registers;
  }

  int64_t threads;
  int64_t producer_registers = 0;
  int64_t consumer_registers = 0;
};

std::string hopper_config(const Product& product, const Point& point, const Roles& roles) {
  return fmt::format(R"(
  using Sum = {};
  static constexpr int kElementBytes = {}, kTileM = {}, kTileN = {}, kTileK = {};
  static constexpr int kConsumers = {}, kProducerRegisters = {}, kConsumerRegisters = {};
  static constexpr bool kLeftKMajor = {}, kRightKMajor = {}, kPingPong = {}, kPromotes = {}, kSharesTiles = {};
  static constexpr auto kStorePath = StorePath({});
{})",
                     point.is("is_integer") ? "i32" : "f32", point["element_bytes"], point["tile_m"], point["tile_n"],
                     point["tile_k"], point["consumers"], roles.producer_registers, roles.consumer_registers,
                     point.is("left_k_major"), point.is("right_k_major"), point.is("pingpong"), point.is("promotes"),
                     point.is("shares"), point["store_path"],
                     wgmma_function({static_cast<int>(point["tile_n"]), product.left.dtype, product.right.dtype,
                                     point.is("left_k_major"), point.is("right_k_major")}));
}

/// What differs between the left operand and the right.
struct Side {
  const HopperOperand& operand;
  int64_t loaded_rows;
  int64_t slab_bytes;
  int64_t tile_bytes;
  int64_t peers;      ///< Blocks that need the same tile.
  int64_t peer_step;  ///< Between their ranks.
  int64_t readers;    ///< Clusters of the first wave that need it.
  bool is_larger;
};

/// Returns the bytes that a stage of it gets.
int64_t bind_operand(KernelStepBase& step, gpu::TensorMap& map, gpu::TmaOperandArguments& arguments, const Side& side,
                     const Point& point) {
  const int64_t slab_rows = side.operand.k_major ? side.loaded_rows : point["tile_k"];
  step.bind(map, side.operand.map(slab_rows / side.peers));
  arguments.l2_policy = side.is_larger && point.is("evict") ? kEvictFirst : kEvictNormal;
  arguments.readers = gpu::Divisor::of(static_cast<gpu::u32>(side.readers));
  arguments.batched = side.operand.batched;
  arguments.slab_bytes = static_cast<gpu::u32>(side.slab_bytes);
  arguments.share_rows = static_cast<gpu::u32>(slab_rows / side.peers);
  for (int64_t peer = 0; peer < side.peers; ++peer) arguments.peers |= 1U << peer * side.peer_step;
  return side.tile_bytes / side.slab_bytes * slab_rows * gpu::kSlabRowBytes;
}

void bind_operands(KernelStepBase& step, gpu::HopperArguments& arguments, const HopperOperand& a,
                   const HopperOperand& b, const Point& point) {
  const int64_t left_total = point[point.is("swap") ? "b_total_bytes" : "a_total_bytes"];
  const int64_t right_total = point[point.is("swap") ? "a_total_bytes" : "b_total_bytes"];
  const int64_t across = std::min(point["band"], point["across"]);
  const int64_t along =
      std::min(ceil_div(point["clusters"], across), point[point.is("order") ? "row_tiles" : "column_tiles"]);
  const Side left{point.is("swap") ? b : a,
                  point["left_rows"],
                  point["left_slab"],
                  point["left_bytes"],
                  point["cluster_n"],
                  point["cluster_m"],
                  point.is("order") ? across : along,
                  left_total > right_total};
  const Side right{point.is("swap") ? a : b,
                   point["right_rows"],
                   point["right_slab"],
                   point["right_bytes"],
                   point["cluster_m"],
                   1,
                   point.is("order") ? along : across,
                   right_total >= left_total};
  arguments.pipeline.loaded_bytes =
      static_cast<gpu::u32>(bind_operand(step, arguments.left_map, arguments.left, left, point));
  arguments.pipeline.loaded_bytes +=
      static_cast<gpu::u32>(bind_operand(step, arguments.right_map, arguments.right, right, point));
  arguments.right.offset = point.u32("left_bytes");

  const auto own_bytes = [](const Side& side) { return ceil_div(side.tile_bytes, side.peers * side.readers); };
  arguments.prefetch_steps =
      static_cast<gpu::u32>(ceil_div(point["prefetch"] << 10, own_bytes(left) + own_bytes(right)));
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

}  // namespace

Values hopper_facts(const v1::Problem& problem, const HopperProduct& work, const v1::Device& device,
                    int64_t scratch_bytes) {
  const Product& plain = work.product;
  const Product swapped = plain.oriented(true);
  const EpilogueNeeds plain_needs(plain, patch_groups(plain.output));
  const EpilogueNeeds swapped_needs(swapped, patch_groups(swapped.output));
  Values facts = product_facts(problem, plain, device);
  facts.insert({{"a_k_major", work.a.k_major},
                {"b_k_major", work.b.k_major},
                {"other_scratch_bytes", scratch_bytes},
                {"store_path_plain", static_cast<int>(store_path_of(plain.output))},
                {"store_path_swapped", static_cast<int>(store_path_of(swapped.output))},
                {"epilogue_registers_plain", plain_needs.registers},
                {"epilogue_registers_swapped", swapped_needs.registers},
                {"staged_registers_plain", plain_needs.staged_registers},
                {"staged_registers_swapped", swapped_needs.staged_registers},
                {"staged_bytes_plain", plain_needs.staged_bytes},
                {"staged_bytes_swapped", swapped_needs.staged_bytes}});
  return facts;
}

HopperOperand matrix_operand(const Matrix& operand, Scratch& scratch) {
  const TmaAccess access(operand);
  const Matrix matrix = access.needs_repack ? repack(access.matrix, scratch) : access.matrix;
  return {access.k_major, matrix.batch_stride != 0, [matrix](int64_t rows) { return operand_map_of(matrix, rows); }};
}

void finish_hopper_step(KernelStepBase& step, gpu::HopperArguments& arguments, const v1::Problem& problem,
                        const HopperProduct& work, KernelText text, const Point& point, Plan& plan) {
  const Product product = work.product.oriented(point.is("swap"));
  const Roles roles(point);
  bind_operands(step, arguments, work.a, work.b, point);
  bind_schedule(step, arguments.schedule, point, roles.threads, point.is("pingpong") ? 4 : 4 * point["consumers"],
                plan);
  bind_epilogue(step, arguments.epilogue, problem, product);
  if (store_path_of(product.output) >= gpu::StorePath::kTma)
    bind_output_maps(step, arguments, product.output, point["tile_n"]);

  arguments.pipeline.stages = point.u32("stages");
  arguments.pipeline.stage_bytes = point.u32("stage_bytes");
  arguments.pipeline.barrier_offset = point.u32("shared_bytes") - gpu::kBarrierBytes;
  arguments.staging.offset = point.u32("stages") * point.u32("stage_bytes");
  arguments.staging.slots_offset = arguments.staging.offset + point.u32("buffers") * point.u32("buffer_bytes");
  arguments.staging.buffers = point.u32("buffers");
  const int64_t last_run = point.is("shares") ? point["tail"] * point["steps"] / point["sharers"] : point["steps"];
  arguments.handoff_steps = static_cast<gpu::u32>(last_run * point["handoff"] / 100);
  step.step().set_shared_bytes(point.u32("shared_bytes"));

  text.config += hopper_config(product, point, roles);
  text.threads = roles.threads;
  text.blocks_per_sm = point["occupancy"];
  text.stages_operands = point.is("staged");
  finish_step(step, problem, product, text, 90, plan);
}

}  // namespace warptune::kernels
