// The parameters of the Hopper GEMM, and the limits that registers and shared memory put on them.
#include "kernels/mainloop/sm90/space.h"
#include "kernels/mainloop/scheduler.h"
#include "kernels/mainloop/sm90/config.h"
#include "kernels/mainloop/sm90/shared_memory.h"

namespace warptune::kernels {
namespace {

/// Tiles take uneven times under a mask, and where a step's bytes take at least 0.7 of the time of its products, which
/// take a clock for every 32 accumulators of each slab.
constexpr std::string_view kDynamicIfUneven =
    "not dynamic or (masks_sums and waves > 1) or (waves > 3 and"
    " min(traffic_bytes // (tiles * cluster) // steps, 1048576) * 32 * sm_count * clock_mhz >"
    " 700 * gb_per_s * tile_m * tile_n * slabs * products)";

std::vector<int64_t> every_eighth_width() {
  std::vector<int64_t> widths;
  for (int64_t width = 8; width <= 256; width += 8) widths.push_back(width);
  return widths;
}

/// Gives the device code's constants names in the space.
void declare_constants(Space& space) {
  const auto number = [](auto value) { return std::to_string(static_cast<int>(value)); };
  space.let("direct_path", number(gpu::StorePath::kDirect))
      .let("tma_path", number(gpu::StorePath::kTma))
      .let("slab_row_bytes", number(gpu::kSlabRowBytes))
      .let("staging_buffer_bytes", number(gpu::kStagingBufferBytes))
      .let("control_bytes", number(gpu::kControlBytes))
      .let("max_stages", number(gpu::kMaxStages));
}

void declare_operands(Space& space) {
  space
      .facts({"a_k_major", "b_k_major", "masks_sums", "other_scratch_bytes", "store_path_plain", "store_path_swapped",
              "epilogue_registers_plain", "epilogue_registers_swapped", "staged_registers_plain",
              "staged_registers_swapped", "staged_bytes_plain", "staged_bytes_swapped"})
      .require("architecture == 90", "it needs a Hopper GPU")
      .require("element_bytes <= 2 or tf32", "wgmma has no f32 or f64")
      .require("min(m, n, k) > 0", "the product is empty")
      .require("max(m, n, k) <= 2147480000", "TMA's coordinates are 32 bits")
      .require("swap or not is_packed", "packed weights must be the left operand")
      .let("left_k_major", "where(swap, b_k_major, a_k_major)")
      .let("right_k_major", "where(swap, a_k_major, b_k_major)")
      // A 32-bit operand that does not run along K passes through registers, as only the left one can.
      .let("transposes", "element_bytes == 4 and not left_k_major")
      .require("right_k_major or element_bytes == 2", "the operand that is transposed must be the left one")
      .prefer(
          "transposes or is_packed or where(swap, m <= 128 or (m < 2048 and m % 64 > 0) or 32 < n <= 64 or d_by_column "
          "or"
          " (store_path_plain == direct_path and store_path_swapped != direct_path), n <= 128 or not d_by_column)")
      .let("store_path", "where(swap, store_path_swapped, store_path_plain)")
      .let("by_tma", "store_path >= tma_path")
      .let("promotes", "element_bytes == 1 and not is_integer")
      .let("sum_bytes", "4 * products")

      // The epilogue's operands come through shared memory instead of waiting in registers.
      .choose("staged", {0, 1})
      .let("staged_bytes", "staged * where(swap, staged_bytes_swapped, staged_bytes_plain)")
      .require("staged_bytes > 0 or not staged", "the epilogue has no operand with aligned rows to stage")
      .let("epilogue_registers",
           "where(staged, where(swap, staged_registers_swapped, staged_registers_plain),"
           " where(swap, epilogue_registers_swapped, epilogue_registers_plain))");
}

void declare_tile(Space& space, const HopperVariant& variant) {
  space.choose("consumers", {1, 2, 3})
      .require("not loads_by_threads or consumers <= 2", "it needs two warpgroups to load")
      .choose("pingpong", {0, 1})
      .require("not pingpong or consumers == 2", "ping-pong takes two consumers")
      .choose("tile_m", {64, 128, 192, 256})
      .let("group_rows", "where(pingpong, tile_m, tile_m // consumers)")
      .require("group_rows % 64 == 0", "each consumer's rows must be a multiple of 64")
      .prefer("tile_m < rows + 64 and (consumers > 1 or tile_m <= 128)")
      .choose("tile_n", every_eighth_width())
      .require("not is_integer or tile_n <= 24 or tile_n % 16 == 0", "with i8, tile_n must be a multiple of 16")
      .let("columns_multiple", variant.columns_multiple)
      .require("columns_multiple % where(swap, tile_m, tile_n) == 0", "a tile would have columns of two parts")
      .let("store_n", variant.store_n)
      .let("stored_columns", variant.stored_columns)
      .let("further_clocks", variant.further_clocks)
      .require("store_path != tma_path or store_n * output_bytes % 16 == 0",
               "a tile's rows of output must fill 16 bytes")
      .prefer("tile_n < columns + 16 and (right_k_major or tile_n % 64 == 0 or tile_n >= columns)")
      .prefer("tile_n % 16 == 0 or tile_n == 8 or ceil_div(columns, tile_n) < ceil_div(columns, tile_n - 8)")
      .let("block_tiles", "ceil_div(rows, tile_m) * ceil_div(columns, tile_n)")
      .prefer("tile_m * tile_n >= 8192 or block_tiles <= 8 * sm_count or min(rows, columns) < 128")

      // With an occupancy of 2 a block takes half an SM: for a second block, or for the next kernel's.
      .choose("occupancy", {1, 2})
      .require("occupancy == 1 or consumers <= 2", "three consumers fill an SM")
      .require("occupancy == 1 or not loads_by_threads", "four warpgroups fill an SM")
      .choose("blocks", {1, 2})
      .require("blocks <= occupancy", "two blocks on an SM need an occupancy of 2")
      .let("held_columns", variant.held_columns)
      .let("accumulators", "group_rows // 64 * held_columns // 2")
      .let("operand_registers", variant.operand_registers)
      .let("registers",
           "accumulators + 30 + max(operand_registers + promotes * (tile_n // 2 + 4),"
           " epilogue_registers + formula_registers)")
      .let("register_limit",
           "where(loads_by_threads, where(consumers == 1, 200, 160),"
           " where(occupancy == 2, where(consumers == 1, 168, 96), where(consumers == 1, 248, 480 // consumers)))")
      .prefer("accumulators <= 16 or accumulators * formula_instructions <= 6144")
      .require("(consumers < 3 and not loads_by_threads) or tile_n <= 200 - 8 * transposes",
               "one wgmma must fit the registers that a block starts with")
      .require("registers <= register_limit", "the tile does not fit in the registers")

      .choose("tile_k", {32, 64, 128, 256, 512})
      .let("slabs", "tile_k * element_bytes // slab_row_bytes")
      .require("slabs >= 1 and slabs <= 4", "tile_k must be 128, 256 or 512 bytes")
      .require("slabs == 1 or not loads_by_threads", "tile_k must be 128 bytes")
      .require("tile_k >= 128 or not is_packed", "tile_k must be whole panels of 128")
      .prefer(
          "where(is_packed, tile_k == 128 or (2 * tile_k <= k and tile_n <= 64),"
          " slabs == 1 or (tile_k <= k and 2 * tile_k <= taps * k and slabs * (min(tile_m, rows) + tile_n) <= 384))")
      // Where K, or each tap's channels, leave part of a step empty, wgmma passes over it in slices of 32 bytes.
      .let("empty_slices",
           "((taps > 1 or trims_edges) and not (promotes or transposes or is_packed)) * max(0, tile_k - k) * "
           "element_bytes // 32")
      .require("not transposes or accumulators + 38 + group_rows * tile_k // 128 <= register_limit",
               "the transposed operand does not fit in the registers")

      .choose("cluster_m", {1, 2, 4})
      .choose("cluster_n", {1, 2, 4})
      .require("cluster_m * cluster_n <= 4", "a cluster has at most 4 blocks")
      .require("cluster_m * cluster_n == 1 or not loads_by_threads", "threads cannot multicast")
      .require("not right_k_major or tile_n % (8 * cluster_m) == 0", "tile_n must be a multiple of 8 * cluster_m")
      .prefer("(cluster_m - 1) * tile_m < rows and (cluster_n - 1) * tile_n < columns")
      .prefer("(cluster_n == 1 or rows >= 64) and (cluster_m == 1 or tile_n >= 64)");
}

/// The sizes of the regions that shared_memory.h describes, and the room that is left for stages and staging buffers.
void declare_shared_sizes(Space& space, const HopperVariant& variant) {
  space
      // TMA is slow to fill rows that do not exist, so they are not loaded. wgmma then multiplies whatever lies there.
      .let("left_rows", "where(left_k_major and cluster_n == 1, min(rows, tile_m), tile_m)")
      .let("right_rows", "where(right_k_major and cluster_m == 1, min(columns, tile_n), tile_n)")
      .let("thread_clocks", variant.thread_clocks)
      .let("left_slab", "slab_row_bytes * where(left_k_major, round_up(left_rows, 8), tile_k)")
      .let("right_slab", "slab_row_bytes * where(right_k_major, tile_n, tile_k)")
      .let("packed_bytes", variant.packed_bytes)
      .let("unpack_clocks", variant.unpack_clocks)
      .let("left_bytes",
           "where(is_packed, round_up(packed_bytes, 1024),"
           " left_slab * where(left_k_major, slabs, tile_m * element_bytes // slab_row_bytes))")
      .let("right_bytes", "right_slab * where(right_k_major, slabs, ceil_div(tile_n, 64))")
      // A second product's weights follow the first's.
      .let("all_left_bytes", "left_bytes * where(swap, products, 1)")
      .let("all_right_bytes", "right_bytes * where(swap, 1, products)")
      .let("least_stage_bytes", variant.least_stage_bytes)
      .let("stage_bytes", "max(all_left_bytes + all_right_bytes, least_stage_bytes)")
      // wgmma reads all tile_m rows even if fewer are loaded. The padding keeps that within shared memory.
      .let("padding_bytes",
           "(left_k_major and not is_packed) * max(0, slab_row_bytes * tile_m - left_slab - right_bytes)")
      .let("slot_bytes", "4 * consumers * staged_bytes")
      // The driver takes 1 KiB of an SM for each block.
      .let("block_bytes", "where(occupancy == 2, shared_per_sm // 2 - 1024, shared_per_block)")
      .let("room", "block_bytes - slot_bytes - padding_bytes - control_bytes")
      .let("buffer_bytes", "where(store_path == direct_path, 0, 4 * consumers * staging_buffer_bytes)")
      .let("deepest", "(room - buffer_bytes) // stage_bytes")
      .prefer("deepest >= 3");
}

/// A second kernel adds up the partial sums of the tiles that are split along K.
void declare_reduction_kernel(Space& space) {
  space.choose("settle", {0, 1})
      .size_specific({"settle"})
      .require("not settle or (shares and products == 1)", "settle needs one product whose tiles are cut")
      .prefer("where(settle, sharers >= 3 * tail, split <= 32 or products > 1)");
}

void declare_knobs(Space& space) {
  space.prefer("not pingpong or waves > 1")
      .prefer("occupancy == blocks or waves == 1")
      .prefer("blocks == 1 or clusters * cluster > sm_count")
      .prefer("not shares or registers + 8 <= register_limit")
      .knob("buffers", {1, 2, 4},
            "where(not by_tma or loads_by_threads, 1, where((room - 4 * buffer_bytes) // stage_bytes >= min(deepest, "
            "7), 4,"
            " where((room - 2 * buffer_bytes) // stage_bytes >= min(deepest, 6), 2, 1)))")
      .require("buffers != 3", "buffers must be 1, 2 or 4")
      .prefer("buffers == 1 or by_tma")
      .knob("stages", {2, 3, 4, 6, 8, 12, gpu::kMaxStages},
            // Loads that threads have under way need room in the L1 cache, which is what shared memory leaves.
            "where(loads_by_threads, where(consumers == 1, 3, where(deepest >= 4, 4, 2)),"
            " clamp((room - buffers * buffer_bytes) // stage_bytes, 2, max_stages))")
      // A stage that always has the same producer cannot be mistaken for free by one that is a lap ahead.
      .require("not loads_by_threads or stages % (4 - consumers) == 0", "each producer needs as many stages")
      .let("staging_offset", "stages * stage_bytes")
      .let("slots_offset", "staging_offset + buffers * buffer_bytes")
      .let("control_offset", "slots_offset + slot_bytes + padding_bytes")
      .let("shared_bytes", "control_offset + control_bytes")
      .require("shared_bytes <= block_bytes", "the stages do not fit in shared memory")
      .prefer("stages >= 3 or loads_by_threads")

      .let("leaves_half", "2 * clusters * cluster <= sm_count")
      .let("is_large", "min(rows, columns) >= 256")
      // KiB that each block asks L2 for while the kernel before is still running.
      .knob("prefetch", {0, 8, 16, 32, 48, 64, 96},
            "where(loads_by_threads, 0, where(leaves_half, 48, where(is_large and occupancy == blocks, 16, 32)))")
      // The next kernel may start when this percentage of a block's last run of steps is left to load.
      .knob("handoff", {0, 10, 20, 40}, "where(is_large and occupancy > blocks, 40, 20)")
      // Where two launches fit side by side, a later one is a little faster in some runs and a third slower in others.
      .prefer("handoff >= 20 or not leaves_half")
      .prefer("not loads_by_threads or (prefetch == 0 and handoff == 20)")
      // The larger operand is the first to leave L2, which suits one that is read once.
      .knob("evict", {0, 1},
            "not (walks_windows or loads_by_threads) and where((a_total_bytes > b_total_bytes) != swap, column_tiles, "
            "row_tiles) == 1")
      .prefer("not (loads_by_threads and evict)");
}

}  // namespace

Space hopper_space(Space space, const HopperVariant& variant) {
  declare_constants(space);
  declare_product(space);
  space.let("products", variant.products)
      .let("walks_windows", variant.walks_windows)
      .let("trims_edges", variant.trims_edges)
      .let("is_packed", variant.is_packed)
      .let("loads_by_threads", variant.loads_by_threads);
  declare_operands(space);
  declare_tile(space, variant);
  declare_shared_sizes(space, variant);
  declare_scheduler(space, kDynamicIfUneven);
  space.require("not (dynamic and loads_by_threads)", "dynamic needs a single producer");
  declare_reduction_kernel(space);
  declare_knobs(space);
  space.compiled({"swap", "staged", "consumers", "pingpong", "tile_m", "occupancy", "shares", "settle", "dynamic",
                  "tile_k", "tile_n"});
  return space;
}

}  // namespace warptune::kernels
