#include <fmt/core.h>

#include <algorithm>

#include "core/problem/dtype.h"
#include "kernels/epilogue/formula.h"
#include "kernels/ops/elementwise/walk.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kTiledHeader = "kernels/ops/elementwise/tiles.cuh";

/// The second mode is the finest of the first operand that is transposed.
Walk transposing_walk(const v1::Problem& problem) {
  Walk walk(problem);
  for (size_t n = 1; n < walk.tensors.size(); ++n) {
    const Mode* finest = finest_of(walk.modes, n);
    if (walk.stride(n, 0) == 0 || finest == walk.modes.data()) continue;
    const auto second = walk.modes.begin() + (finest - walk.modes.data());
    std::rotate(walk.modes.begin() + 1, second, second + 1);
    break;
  }
  return walk;
}

bool is_transposed(const Walk& walk, size_t tensor) {
  return walk.modes.size() > 1 && 0 < walk.stride(tensor, 1) && walk.stride(tensor, 1) < walk.stride(tensor, 0);
}

Space tiled_space() {
  Space space;
  declare_walk(space);
  space.facts({"height", "transposed_bytes"})
      .require("transposed_bytes > 0", "no operand is transposed")
      .prefer("hints != 1")
      .choose("tile_x", {32, 64, 128})
      .choose("tile_y", {32, 64, 128})
      .prefer("(tile_x < 2 * length or tile_x == 32) and (tile_y < 2 * height or tile_y == 32)")
      .choose("threads", {128, 256, 512})
      .let("runs", "tile_x * tile_y // (vector * threads)")
      .require("1 <= runs <= 8", "a thread takes 1 to 8 runs of a tile")
      .let("registers", "24 + runs * (2 + operands + ceil_div(vector * loaded_bytes, 8))")
      .require("registers <= 112", "the operands do not fit in the registers")
      .prefer("runs * vector * formula_instructions <= 2048")
      .let("shared_bytes", "tile_x * tile_y * transposed_bytes")
      .require("shared_bytes <= shared_per_block", "the tiles do not fit in shared memory")
      .compiled({"vector", "hints", "tile_x", "tile_y", "threads"});
  return space;
}

Values tiled_facts(const v1::Problem& problem, const v1::Device& device) {
  const Walk walk = transposing_walk(problem);
  Values facts = walk_facts(problem, walk, device);
  facts["height"] = walk.modes.size() > 1 ? walk.modes[1].extent : 1;
  facts["transposed_bytes"] = 0;
  for (size_t n = 1; n < walk.tensors.size(); ++n)
    facts["transposed_bytes"] += is_transposed(walk, n) ? walk.tensors[n].element_bytes() : 0;
  return facts;
}

double predict_tiled_us(const Point& p) {
  const double tile = p.real("tile_x") * p.real("tile_y");
  const auto filled = [&](const char* extent, const char* side) {
    return std::max(1.0, p.real(extent)) / static_cast<double>(round_up(std::max<int64_t>(1, p[extent]), p[side]));
  };
  const double share = filled("length", "tile_x") * filled("height", "tile_y");
  // Lines of less than 128 bytes use memory's pages badly.
  const double short_lines = std::max(0.0, 1 - p.real("tile_x") * p.real("output_bytes") / 128) +
                             std::max(0.0, 1 - p.real("tile_y") * p.real("narrowest_bytes") / 128);
  const double resident = std::min({2048 / p.real("threads"), 65536 / (p.real("threads") * p.real("registers")),
                                    p.real("shared_per_block") / p.real("shared_bytes")});
  return predict_walk_us(p, p.real("elements") / share / tile, 0.2 * short_lines * p.real("traffic_bytes"),
                         resident * tile * share * p.real("transposed_bytes"));
}

void build_tiled_walk(const v1::Problem& problem, const Walk& walk, const Point& point, Plan& plan) {
  const int64_t vector = point["vector"], length = walk.modes[0].extent, height = walk.modes[1].extent;
  const auto has_aligned_rows = [&](size_t n) { return walk.rows_start_at(n, 0, walk.alignment(n, vector)); };
  WalkText text{kTiledHeader, "elementwise_tiled", {}, {}, point["threads"]};
  text.config = fmt::format(R"(
  static constexpr int kTileX = {}, kTileY = {}, kThreads = {};
  static constexpr bool kRagged = {}, kStoresVectors = {};)",
                            point["tile_x"], point["tile_y"], point["threads"],
                            length % point["tile_x"] != 0 || height % point["tile_y"] != 0,
                            vector > 1 && walk.stride(0, 0) == 1 && has_aligned_rows(0));
  Walk turned = walk;
  std::swap(turned.modes[0], turned.modes[1]);
  for (int64_t n = 1, offset = 0; n < std::ssize(walk.tensors); ++n) {
    if (!is_transposed(walk, n)) {
      text.inputs.push_back(input_type(walk, n, has_aligned_rows(n), point));
      continue;
    }
    const int64_t bytes = walk.tensors[n].element_bytes(), piece = 16 / bytes;
    const bool in_pieces = walk.stride(n, 1) == 1 && height % piece == 0 && turned.rows_start_at(n, 0, piece);
    text.inputs.push_back(
        fmt::format("TransposedInput<Config, {}, {}, {}>", dtype_name(walk.tensors[n].dtype), offset, in_pieces));
    offset += point["tile_x"] * point["tile_y"] * bytes;
  }

  const int64_t across = ceil_div(length, point["tile_x"]), down = ceil_div(height, point["tile_y"]);
  KernelStep<gpu::ElementwiseArguments> step;
  step.arguments.height = static_cast<gpu::u32>(height);
  step.set_geometry(count_of(walk.modes) / length / height * across * down, point["threads"]);
  step.step().set_shared_bytes(point.u32("shared_bytes"));
  finish_walk_step(step, problem, walk, {across, down}, text, point, plan);
}

}  // namespace

OwnFamily elementwise_tiled_family() {
  return {.name = "elementwise_tiled",
          .form = Form::kElementwise,
          .space = tiled_space(),
          .revision = revision_of_headers({kTiledHeader}),
          .facts = tiled_facts,
          .predict_us = predict_tiled_us,
          .build = [](const v1::Problem& problem, const v1::Device&, const Point& point, Plan& plan) {
            for (const Walk& part : transposing_walk(problem).parts()) build_tiled_walk(problem, part, point, plan);
          }};
}

}  // namespace warptune::kernels
