#include <fmt/core.h>

#include <algorithm>

#include "kernels/epilogue/formula.h"
#include "kernels/ops/elementwise/walk.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kMostRowThreads = 512;
constexpr int64_t kThreadsPerSm = 2048;
constexpr int64_t kSectorBytes = 32;
constexpr std::string_view kRowsHeader = "kernels/ops/elementwise/rows.cuh";

Space rows_space() {
  Space space;
  declare_walk(space);
  space.facts({"wasted_bytes"})
      .choose("unroll", {1, 2, 4, 8})
      .let("registers", "20 + unroll * (modes + operands + ceil_div(vector * loaded_bytes, 4))")
      .require("registers <= 112 or vector * unroll == 1", "the operands do not fit in the registers")
      .prefer(
          "unroll * vector * widest_bytes <= 64 and (unroll * vector * formula_instructions <= 2048 or unroll == 1)")
      .knob("threads", {64, 128, 256, kMostRowThreads}, "where(elements < 512 * sm_count * vector * unroll, 128, 256)")
      // The grid is at most `waves` times the blocks that fit on the GPU at once. 0 sets no limit.
      .knob("waves", {0, 1, 2, 4}, "0")
      // The first blocks ask L2 for their operands while the kernel before is still running.
      .knob("prefetch", {0, 1}, "architecture >= 90")
      .compiled({"vector", "unroll", "hints"});
  return space;
}

Values rows_facts(const v1::Problem& problem, const v1::Device& device) {
  const Walk walk(problem);
  Values facts = walk_facts(problem, walk, device);
  double wasted = 0;
  for (size_t n = 1; n < walk.tensors.size(); ++n) {
    // Of each sector that a transposed operand is read from, a long row uses one element before L1 loses it.
    const int64_t bytes = walk.tensors[n].element_bytes();
    if (walk.stride(n, 0) * bytes >= kSectorBytes && walk.modes[0].extent >= kSectorBytes)
      wasted += static_cast<double>(kSectorBytes - bytes) * static_cast<double>(count_of(walk.modes)) / 2;
  }
  facts["wasted_bytes"] = static_cast<int64_t>(wasted);
  return facts;
}

double predict_rows_us(const Point& p) {
  const double per_thread = p.real("vector") * p.real("unroll");
  const double threads = std::min<double>(kThreadsPerSm, 65536 / p.real("registers"));
  return predict_walk_us(p, p.real("elements") / per_thread / p.real("threads"), p.real("wasted_bytes"),
                         threads * per_thread * p.real(p.is("streamed_bytes") ? "streamed_bytes" : "output_bytes"));
}

void build_rows_part(const v1::Problem& problem, const Walk& walk, const Point& point, Plan& plan) {
  const int64_t vector = point["vector"], length = walk.modes[0].extent;
  const bool stores_vectors = walk.stride(0, 0) == 1 && vector > 1;
  const int64_t peel = stores_vectors ? walk.alignment(0, vector) : 1, phase = walk.tensors[0].offset % peel;
  const bool has_one_phase = walk.rows_start_at(0, phase, peel);
  const int64_t longest_head = has_one_phase ? phase : peel - 1;

  WalkText text{kRowsHeader, "elementwise", {}, {}, kMostRowThreads};
  text.config = fmt::format(R"(
  static constexpr int kUnroll = {}, kPeelsTo = {};
  static constexpr bool kRagged = {}, kStoresVectors = {};)",
                            point["unroll"], longest_head > 0 ? peel : 1, longest_head > 0 || length % vector != 0,
                            stores_vectors);
  for (size_t n = 1; n < walk.tensors.size(); ++n) {
    const int64_t alignment = walk.alignment(n, vector);
    const auto moves_with_output = [&](const Mode& mode) {
      return (mode.strides[n] - mode.strides[0]) % alignment == 0;
    };
    const bool is_aligned = has_one_phase ? walk.rows_start_at(n, phase, alignment)
                                          : alignment <= peel && (walk.tensors[n].offset - phase) % alignment == 0 &&
                                                std::ranges::all_of(walk.modes, moves_with_output);
    text.inputs.push_back(input_type(walk, n, is_aligned, point));
  }

  const int64_t runs = ceil_div(length + longest_head, vector);
  const int64_t turns = ceil_div(count_of(walk.modes) / length * runs, point["threads"] * point["unroll"]);
  const int64_t resident = point["sm_count"] * std::min<int64_t>(32, kThreadsPerSm / point["threads"]);
  KernelStep<gpu::ElementwiseArguments> step;
  step.arguments.early_blocks = static_cast<gpu::u32>(point["prefetch"] * resident);
  step.set_geometry(point.is("waves") ? std::min(turns, point["waves"] * resident) : turns, point["threads"]);
  finish_walk_step(step, problem, walk, {runs}, text, point, plan);
}

}  // namespace

OwnFamily elementwise_family() {
  return {.name = "elementwise",
          .form = Form::kElementwise,
          .space = rows_space(),
          .revision = revision_of_headers({kRowsHeader}),
          .facts = rows_facts,
          .predict_us = predict_rows_us,
          .build = [](const v1::Problem& problem, const v1::Device&, const Point& point, Plan& plan) {
            for (const Walk& part : Walk(problem).parts()) build_rows_part(problem, part, point, plan);
          }};
}

}  // namespace warptune::kernels
