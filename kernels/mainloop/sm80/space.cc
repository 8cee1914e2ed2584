// The parameters of the portable GEMM, their limits, and how long each choice is likely to take.
#include <algorithm>
#include <cmath>

#include "kernels/mainloop/scheduler.h"
#include "kernels/mainloop/sm80/space.h"

namespace warptune::kernels {
namespace {

/// Multiply-adds in one clock of one SM.
double multiplier_rate(const Point& p) {
  const int64_t architecture = p["architecture"];
  if (p["multiplier"] == 1) return architecture == 90 ? 118 : architecture == 80 || architecture == 100 ? 60 : 2;
  if (p["multiplier"] == 2) return architecture == 80 ? 50 : 85;
  const double per_byte = architecture >= 90 && architecture < 120 ? 2400 : architecture == 80 ? 1800 : 900;
  return per_byte / (p["element_bytes"] == 1 && !p.is("is_integer") ? 3 : p.real("element_bytes"));
}

}  // namespace

Space portable_space(Space space, PortableLoaders loaders) {
  declare_product(space);
  space
      .facts(
          {"a_k_major", "b_k_major", "a_vector", "b_vector", "epilogue_registers_plain", "epilogue_registers_swapped"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .prefer("swap == d_by_column")
      .let("left_k_major", "where(swap, b_k_major, a_k_major)")
      .let("right_k_major", "where(swap, a_k_major, b_k_major)")
      .let("left_vector", "where(swap, b_vector, a_vector)")
      .let("right_vector", "where(swap, a_vector, b_vector)")

      // f32 may be summed in f64, where those tensor cores are faster than its FMAs.
      .let("is_f32", "element_bytes == 4 and not tf32")
      .choose("widen", {0, 1})
      .require("not widen or is_f32", "only f32 is widened")
      .let("multiplier", "where(widen or element_bytes == 8, 1, 2 * is_f32)")
      .let("sum_bytes", "where(multiplier == 1, 8, 4)")

      .choose("tile_m", {16, 32, 64, 128, 256})
      .choose("tile_n", {32, 64, 128, 256})
      .prefer("(tile_m < 2 * rows or tile_m == 16) and (tile_n < 2 * columns or tile_n == 32)")
      .choose("warps_m", {1, 2, 4})
      .choose("warps_n", {1, 2, 4})
      .let("threads", "32 * warps_m * warps_n")
      .let("warp_m", "tile_m // warps_m")
      .let("warp_n", "tile_n // warps_n")
      .require("min(warp_m, warp_n) >= 16 and max(warp_m, warp_n) <= 64", "a warp takes 16 to 64 rows and columns")
      .prefer("threads <= 256 and (threads >= 128 or tile_m * tile_n <= 512) and warp_m <= 2 * warp_n")
      .let("loader_registers", loaders.registers)
      .let("splits_each_piece", loaders.splits_each_piece)
      .let("slice_registers",
           "where(multiplier == 2, warp_m + 2 * warp_n, (warp_m + warp_n) // where(element_bytes == 8, 1, 2) + 24 * "
           "widen)")
      .let("registers",
           "warp_m * warp_n * sum_bytes // 128 + 30 +"
           " max(slice_registers + loader_registers, 16 + formula_registers + where(swap, epilogue_registers_swapped, "
           "epilogue_registers_plain))")
      .require("registers <= min(255, 65536 // threads) or warp_m * warp_n == 256",
               "the tile does not fit in the registers")

      .prefer("warp_m * warp_n == 256 or warp_m * warp_n // 32 * formula_instructions <= 6144")
      .choose("tile_k", {16, 32, 64, 128})
      .let("depth_bytes", "tile_k * element_bytes")
      .require("depth_bytes >= 64 and depth_bytes <= 256", "tile_k must be 64, 128 or 256 bytes")
      .prefer(
          "where(multiplier == 2, depth_bytes == 64, depth_bytes == 128 or (depth_bytes == 64) == (element_bytes < 8))")
      .require(
          "where(left_k_major, tile_k, tile_m) <= threads * left_vector and"
          " where(right_k_major, tile_k, tile_n) <= threads * right_vector",
          "a tile's lines are too long for so few threads")
      .let("left_padding", "where(element_bytes == 8 or (element_bytes == 4 and not left_k_major), 32, 16)")
      .let("right_padding", "where(element_bytes == 8 or (element_bytes == 4 and not right_k_major), 32, 16)")
      .let("stage_bytes",
           "(tile_m + tile_n) * depth_bytes + where(left_k_major, tile_m, tile_k) * left_padding"
           " + where(right_k_major, tile_n, tile_k) * right_padding")
      .choose("stages", {2, 3, 4})
      .let("shared_bytes", "stages * stage_bytes")
      .require("shared_bytes <= shared_per_block", "the stages do not fit in shared memory")
      .let("blocks", "clamp(min(shared_per_sm // (shared_bytes + 1024), 65536 // (threads * (registers + 32))), 1, 4)")

      .let("cluster_m", "1")
      .let("cluster_n", "1")
      .let("other_scratch_bytes", "0");
  declare_scheduler(space, "not dynamic or (waves > 3 and steps <= 32)");
  // Over many long tiles the blocks drift apart along K, and no longer find each other's operands in L2. A new launch
  // after every `lap` waves lines them up again.
  space
      .knob("lap", {0, 1, 2, 4, 8, 16, 32, 64},
            "where(k * element_bytes >= 65536 and waves > 4 and not (shares or dynamic), min(64, ceil_div(waves, "
            "128)), 0)")
      .require("lap == 0 or not (shares or dynamic)", "laps need whole tiles in a fixed order")
      .prefer("lap == 0 or (lap < waves and k * element_bytes >= 16384)");
  // The largest warp tile then spills before sm_90.
  space.prefer("not shares or architecture >= 90 or warp_m * warp_n * sum_bytes < 16384");
  space.compiled({"swap", "widen", "tile_m", "tile_n", "shares", "warps_m", "warps_n", "tile_k", "stages"});
  return space;
}

double predict_portable_us(const Point& p) {
  const BlockLoad load(p);
  const double tile_m = p.real("tile_m"), tile_n = p.real("tile_n"), tile_k = p.real("tile_k");
  const double on_sm = std::ceil(p.real("clusters") / p.real("sm_count"));
  const double warps = p.real("threads") / 32;

  const double multiply = tile_m * tile_n * tile_k / multiplier_rate(p) * std::max(1.0, 4 / (warps * on_sm));
  const double shared_reads = warps * (p.real("warp_m") + p.real("warp_n")) * p.real("depth_bytes") / 128;
  const auto copy_clocks = [&](double rows, double vector) {
    const bool is_synchronous = vector * p.real("element_bytes") < 4;
    return rows * tile_k *
           std::max(p.real("element_bytes") / 48, (is_synchronous              ? 0.5
                                                   : p.is("splits_each_piece") ? 0.3
                                                                               : 0.12) /
                                                      vector);
  };
  const double copies = copy_clocks(tile_m, p.real("left_vector")) + copy_clocks(tile_n, p.real("right_vector"));
  const double addressing = p.is("splits_each_piece")  ? 400 + 2 * copies
                            : p.is("loader_registers") ? 100 + copies / 2
                                                       : 0;
  const double work = addressing + std::max({multiply, shared_reads, copies}) + 0.15 * (shared_reads + copies);
  const double step = std::max(on_sm * work + 120 / on_sm, 1000 / (p.real("stages") - 0.75));
  const double store = 1500 + tile_m * tile_n * 0.12;
  const double clocks = load.steps * step + load.tiles * store + load.partial_bytes / 48 + 700 * load.partial_trips;
  const double memory_us = p.real("traffic_bytes") / ((p.is("dynamic") ? 830 : 800) * p.real("gb_per_s")),
               busy_us = clocks / p.real("clock_mhz");
  return (2.2 + std::max(busy_us / 0.9, memory_us) + (0.03 + 0.06 / p.real("stages")) * busy_us) *
         p.real("work_percent") / 100;
}

}  // namespace warptune::kernels
