#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/problem/dtype.h"
#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/families.h"
#include "kernels/ops/gemv/arguments.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kGemvHeader = "kernels/ops/gemv/kernel.cuh";

Space gemv_space() {
  Space space;
  declare_product(space);
  space.facts({"vector", "a_k_major", "b_k_major"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .require("element_bytes >= 2", "it takes no 8-bit operands")
      .require("min(m, n, k) > 0", "the product is empty")
      .prefer("min(m, n) <= 8 or k <= 8 or (k <= 65536 and m * n <= 16777216 // k // batch)")
      .prefer("swap == where(k <= 8, d_by_column, n < m)")
      .let("right_k_major", "where(swap, a_k_major, b_k_major)")
      .let("vectors", "k // vector")
      .choose("tile_m", {1, 2, 4, 8})
      .choose("tile_n", {1, 2, 4})
      .require("tile_m * tile_n * max(element_bytes, 4) <= 128", "the sums do not fit in shared memory")
      .prefer("tile_m < 2 * rows and tile_n < 2 * columns and tile_m * tile_n * formula_instructions <= 2048")
      .let("row_tiles", "ceil_div(rows, tile_m)")
      .let("column_tiles", "ceil_div(columns, tile_n)")
      .require("row_tiles * column_tiles <= 1073741824 // batch", "it would have more than 2^30 tiles")
      .let("tiles", "batch * row_tiles * column_tiles")
      // The threads that divide a tile's K among them, and the loads of each operand that a thread has under way.
      .choose("lanes", {1, 2, 4, 8, 16, 32, 64, 128, 256})
      .choose("unroll", {1, 2, 4, 8})
      .prefer("lanes * unroll < 2 * vectors")
      .let("words", "ceil_div(vector * element_bytes, 4)")
      .let("registers",
           "32 + formula_registers + tile_m * tile_n * ceil_div(element_bytes, 4) +"
           " (tile_m + tile_n) * (2 + unroll * words)")
      .require("registers <= 200", "the tile does not fit in the registers")
      .let("blocks", "ceil_div(tiles * lanes, 256)")
      .compiled({"swap", "tile_m", "tile_n", "lanes", "unroll"});
  return space;
}

Values gemv_facts(const v1::Problem& problem, const Product& product, const v1::Device& device) {
  const auto is_k_major = [](const Matrix& each) {
    return each.row_stride == 0 || each.column_stride <= each.row_stride;
  };
  Values facts = product_facts(problem, product, device);
  facts.insert({{"vector", std::min(widest_copy(product.left), widest_copy(product.right))},
                {"a_k_major", is_k_major(product.left)},
                {"b_k_major", is_k_major(product.right)}});
  return facts;
}

double predict_gemv_us(const Point& p) {
  constexpr double kWarps = gpu::kGemvThreads / 32.0, kLatencyUs = 0.6;
  const double lines = p.real("tile_m") + p.real("tile_n"), outputs = p.real("tile_m") * p.real("tile_n");
  const double iterations = std::ceil(p.real("vectors") / p.real("lanes") / p.real("unroll"));
  const double passes = iterations * p.real("unroll"), on_sm = std::ceil(p.real("blocks") / p.real("sm_count"));
  const double resident = std::clamp(std::floor(256 / p.real("registers")), 1.0, 8.0);
  const double waiting_us = std::ceil(on_sm / resident) * kLatencyUs * (iterations + 0.5);

  // A warp's load uses this share of the 128-byte lines that it touches.
  const double neighbours = p.is("right_k_major") ? std::min(p.real("lanes"), 32.0) * p.real("vector")
                                                  : std::min(256 / p.real("lanes"), 32.0) / p.real("tile_n");
  const double used = std::min(1.0, neighbours * p.real("element_bytes") / 128);
  const double instructions = 60 + passes * (lines * (3 + p.real("vector") / 2) + outputs * p.real("vector")) +
                              outputs * 2 * std::log2(std::min(p.real("lanes"), 32.0)) +
                              std::ceil(outputs / p.real("lanes")) * (15 + p.real("formula_instructions"));
  const double cache_clocks = passes * p.real("vector") * p.real("element_bytes") / 4 * lines / used;
  const double busy_us = on_sm * kWarps * std::max(instructions / 3, cache_clocks / 2) / p.real("clock_mhz");
  const double read_again =
      (p.real("row_tiles") - 1) * (p.is("swap") ? p.real("a_total_bytes") : p.real("b_total_bytes"));
  const double memory_us = (p.real("traffic_bytes") + 0.5 * read_again) / (920 * p.real("gb_per_s"));
  return 1.2 + std::hypot(busy_us, memory_us, waiting_us);
}

void build_gemv(const v1::Problem& problem, const Product& given, const Point& point, Plan& plan) {
  const Product product = given.oriented(point.is("swap"));
  KernelStep<gpu::GemvArguments> step;
  gpu::GemvArguments& arguments = step.arguments;
  bind_view(step, arguments.left, product.left);
  bind_view(step, arguments.right, product.right);
  arguments.depth = point.u32("k");
  arguments.tiles = point.u32("tiles");
  arguments.column_tiles = gpu::Divisor::of(point.u32("column_tiles"));
  arguments.row_tiles = gpu::Divisor::of(point.u32("row_tiles"));
  bind_epilogue(step, arguments.epilogue, problem, product);
  mark_rows(step, arguments.epilogue, point);
  step.set_geometry(point["blocks"], gpu::kGemvThreads);
  step.step().set_dependent_launch(point["architecture"] >= 90);
  const std::string config = fmt::format(R"(
  using Element = {};
  static constexpr int kTileM = {}, kTileN = {}, kLanes = {}, kUnroll = {}, kVector = {};
  static constexpr bool kRightKMajor = {};)",
                                         dtype_name(product.left.dtype), point["tile_m"], point["tile_n"],
                                         point["lanes"], point["unroll"], point["vector"], point.is("right_k_major"));
  finish_step(step, problem, product, {kGemvHeader, "gemv", "GemvArguments", config, gpu::kGemvThreads}, point, plan);
}

}  // namespace

ProductFamily gemv_family() {
  return {"gemv", gemv_space(), revision_of_headers({kGemvHeader}), gemv_facts, predict_gemv_us, build_gemv};
}

}  // namespace warptune::kernels
