#include "kernels/mainloop/sm90/space.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/experts/along_k/arguments.h"
#include "kernels/ops/experts/product.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kRaggedSumHeader = "kernels/ops/experts/along_k/kernel.cuh";

/// `terms` has a row for each term of the sum.
HopperOperand in_windows(const Matrix& terms, Scratch& scratch) {
  constexpr int64_t kLongestWindow = 256;
  const TmaAccess access(terms);
  Matrix windows = access.needs_repack || !access.k_major ? repack(terms, scratch) : terms;
  windows.batch = windows.rows;
  windows.rows = kLongestWindow;
  // With a single term, no second row is ever read.
  windows.batch_stride = windows.row_stride = windows.batch > 1 ? windows.row_stride : round_up(windows.columns, 8);
  return {.k_major = false, .map = [windows](int64_t rows) { return operand_map_of(windows, rows); }};
}

/// The cost model sees a batch of products whose sums have the mean length.
HopperProduct ragged_sum_product(const v1::Problem& problem, Scratch& scratch) {
  const v1::Grouped& grouped = problem.grouped();
  HopperProduct work{product_of_groups(problem, ceil_div(grouped.k(), grouped.experts()))};
  work.product.left.batch_stride = work.product.right.batch_stride = 1;
  work.a = in_windows(matrix_of_tensor(problem, 0).transposed(), scratch);
  work.b = in_windows(matrix_of_tensor(problem, 1), scratch);
  return work;
}

Space ragged_sum_space() {
  Space space = hopper_space();
  space.require("not shares and not dynamic",
                "the lengths of its sums are not known, so it takes whole tiles in order");
  return space;
}

Values ragged_sum_facts(const v1::Problem& problem, const v1::Device& device) {
  Scratch scratch;
  const HopperProduct work = ragged_sum_product(problem, scratch);
  return hopper_facts(problem, work, device, scratch.bytes);
}

void build_ragged_sum(const v1::Problem& problem, const v1::Device& /*device*/, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  const HopperProduct work = ragged_sum_product(problem, scratch);
  KernelStep<gpu::RaggedSumArguments> step;
  bind_groups(step, step.arguments.groups, problem);
  finish_hopper_step(step, step.arguments, problem, work, {kRaggedSumHeader, "hopper_ragged_sum", "RaggedSumArguments"},
                     point, plan);
}

}  // namespace

OwnFamily hopper_ragged_sum_family() {
  return {.name = "hopper_ragged_sum",
          .form = Form::kGroupedAlongK,
          .space = ragged_sum_space(),
          .revision = revision_of_headers({kRaggedSumHeader, kRepackHeader}),
          .facts = ragged_sum_facts,
          .predict_us = predict_hopper_us,
          .build = build_ragged_sum};
}

}  // namespace warptune::kernels
