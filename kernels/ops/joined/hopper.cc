#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "kernels/family/device_code.h"
#include "kernels/mainloop/sm90/space.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/ops/families.h"
#include "kernels/ops/joined/arguments.h"
#include "kernels/ops/joined/parts.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kJoinedHeader = "kernels/ops/joined/kernel.cuh";

struct JoinedProduct {
  JoinedProduct(const v1::Problem& problem, Scratch& scratch) : whole{Product(problem)} {
    whole.a = matrix_operand(whole.product.left, scratch);
    for (const Product& part : parts_of(problem)) parts.push_back(matrix_operand(part.right, scratch));
    whole.b = parts.front();
  }

  HopperProduct whole;
  std::vector<HopperOperand> parts;
};

Space joined_space() {
  Space space;
  space.facts({"has_like_parts", "part_multiple"})
      .require("has_like_parts", "the parts must all be row-major, or all column-major");
  return hopper_space(std::move(space), {.trims_edges = "1", .columns_multiple = "part_multiple"});
}

Values joined_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const JoinedProduct work(problem, scratch);
  const auto& widths = problem.gemm().parts();
  Values facts = hopper_facts(problem, work.whole, device, scratch.bytes);
  facts["has_like_parts"] = std::ranges::all_of(work.parts, [&](const HopperOperand& part) {
    return part.k_major == work.whole.b.k_major && part.batched == work.whole.b.batched;
  });
  facts["part_multiple"] = std::gcd(widths[0], widths[widths.size() - 2]);
  return facts;
}

void build_joined(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const JoinedProduct work(problem, scratch);
  const bool swap = point.is("swap");
  KernelStep<gpu::JoinedArguments> step;
  gpu::JoinedArguments& arguments = step.arguments;
  std::ranges::fill(arguments.later_starts, ~0U);
  const StageOperand side = stage_operand(point, swap);
  for (int later = 0, start = 0; later + 1 < std::ssize(work.parts); ++later) {
    arguments.later_starts[later] = start += static_cast<int>(problem.gemm().parts(later));
    step.bind(arguments.later_maps[later], stage_map(work.parts[later + 1], side, side.slab_rows / side.peers, point));
  }
  bind_edge_map(step, arguments, work.whole, point, !swap);
  mark_rows(step, arguments.epilogue, point);
  const std::string config = fmt::format("\n  static constexpr bool kSwapped = {};", swap);
  finish_hopper_step(step, arguments, problem, work.whole, {kJoinedHeader, "hopper_joined", "JoinedArguments", config},
                     point, plan);
}

}  // namespace

OwnFamily hopper_joined_family() {
  return {.name = "hopper_joined",
          .form = Form::kJoined,
          .space = joined_space(),
          .revision = revision_of_headers({kJoinedHeader, kRepackHeader}),
          .facts = joined_facts,
          .predict_us = predict_hopper_us,
          .build = build_joined};
}

}  // namespace warptune::kernels
