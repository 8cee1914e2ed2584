#include "kernels/ops/experts/product.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/problem/dtype.h"
#include "core/problem/experts/experts.h"
#include "core/problem/gemm/packing.h"
#include "kernels/epilogue/formula.h"
#include "kernels/ops/packed/format.h"
#include "kernels/ops/packed/rounding/rounding.h"
#include "kernels/ops/packed/unpack/unpack.h"

namespace warptune::kernels {
namespace {

/// A gradient's product sums over the outputs of packed weights, which only a dense copy allows.
Matrix unpacked_experts(const v1::Problem& problem, const Strips& strips, int architecture, Scratch& scratch) {
  const v1::Grouped& grouped = problem.grouped();
  const v1::DataType dtype = operand_of(problem, OperandRole::kLeft).dtype();
  const int64_t pitch = strips.panels * kPanelInputs;
  const Matrix weights{.base = scratch.reserve(2.0 * kPanelOutputs * static_cast<double>(strips.count * pitch)),
                       .dtype = dtype,
                       .batch = grouped.experts(),
                       .rows = grouped.n(),
                       .columns = grouped.k(),
                       .batch_stride = strips.between_experts * kPanelOutputs * pitch,
                       .row_stride = 1,
                       .column_stride = pitch};
  if (scratch.plan != nullptr)
    add_unpack_step(strips, {0, strips.count}, {0, strips.panels}, dtype, weights.base, architecture, *scratch.plan);
  return weights;
}

void bind_by_expert(KernelStepBase& step, gpu::View& view, const v1::Problem& problem, OperandRole role) {
  const std::optional<int> index = find_operand(problem, role);
  if (!index) return;
  const v1::Tensor& tensor = problem.tensors(*index);
  step.bind(view.data, matrix_at(problem, *index).base);
  view.batch_stride = tensor.strides(0);
  view.row_stride = tensor.strides_size() > 1 ? tensor.strides(1) : 0;
}

}  // namespace

Product product_of_groups(const v1::Problem& problem, int64_t depth) {
  const v1::Grouped& grouped = problem.grouped();
  return {problem,
          {.batch = grouped.along_k() ? grouped.experts() : 1,
           .rows = {grouped.m(), 1, 1, 1},
           .columns = {grouped.n(), 1, 1, 1},
           .coordinates = {{"z", true, 0, 0, 0, 1}, {"i", true}, {"j", false}},
           .is_plain = true},
          0,
          1,
          depth};
}

Matrix matrix_of_tensor(const v1::Problem& problem, int index) {
  const v1::Tensor& tensor = problem.tensors(index);
  Matrix matrix = matrix_at(problem, index);
  int axis = tensor.shape_size();
  for (const auto& [extent, stride] :
       {std::tie(matrix.columns, matrix.column_stride), std::tie(matrix.rows, matrix.row_stride),
        std::tie(matrix.batch, matrix.batch_stride)}) {
    if (--axis < 0) break;
    extent = tensor.shape(axis);
    stride = tensor.strides(axis);
  }
  return matrix;
}

void bind_groups(KernelStepBase& step, gpu::Groups& groups, const v1::Problem& problem) {
  const v1::Grouped& grouped = problem.grouped();
  const Matrix ends = matrix_at(problem, find_operand(problem, OperandRole::kGroupEnds).value());
  step.bind(groups.ends, ends.base);
  groups.has_wide_ends = ends.element_bytes() == 8;
  groups.experts = static_cast<gpu::u32>(grouped.experts());
  groups.length = static_cast<gpu::u32>(grouped.along_k() ? grouped.k() : grouped.m());
}

GroupedProduct::GroupedProduct(const v1::Problem& problem, int architecture, Scratch& scratch)
    : product(product_of_groups(problem, problem.grouped().k()).oriented(true)), tokens(matrix_of_tensor(problem, 0)) {
  for (Matrix& operand : product.operands) operand.offset |= 1;  // A group may start at any row, so no pair is aligned.
  const v1::Packing& packing = packing_of(problem);
  if (packing.rounds_activations()) {
    const ScaledRows rounded = round_activations(tokens, architecture, scratch);
    tokens = rounded.codes;
    token_scales = rounded.scales;
  }
  for (const int position : right_operands_of(problem)) {
    if (!is_packed(problem)) {
      dense.push_back(matrix_of_tensor(problem, position).transposed());
    } else if (packing.transposed()) {
      dense.push_back(unpacked_experts(problem, Strips(problem, position), architecture, scratch));
    } else {
      packed.emplace_back(problem, position);
    }
  }
}

Space declare_grouped_facts() {
  Space space;
  space
      .facts({"m", "n", "k", "experts", "used", "largest_group", "products", "element_bytes", "traffic_bytes",
              "other_scratch_bytes", "workspace", "formula_instructions", "epilogue_registers"})
      .facts({"is_packed", "is_rounded", "panel_bytes", "panel_registers", "pair_instructions"})
      .facts({"architecture", "sm_count", "shared_per_block", "shared_per_sm", "clock_mhz", "gb_per_s"})
      .require("other_scratch_bytes <= workspace", "it needs more than the problem's workspace")
      .require("(ceil_div(m, 8) + experts) * ceil_div(n, 16) <= 1073741824", "it would have more than 2^30 tiles")
      .let("formula_registers", "clamp(formula_instructions - 28, 0, 96)")
      .let("table_bytes", "8 * round_up(experts, 32)");
  return space;
}

Values grouped_facts(const v1::Problem& problem, const GroupedProduct& work, const v1::Device& device,
                     int64_t scratch_bytes) {
  constexpr int64_t kPatchGroups = 4;
  const v1::Grouped& grouped = problem.grouped();
  Values facts = product_facts(problem, work.product.oriented(true), device);
  for (const char* name : {"is_rounded", "panel_bytes", "panel_registers", "pair_instructions"}) facts[name] = 0;
  if (!work.packed.empty()) add_packed_facts(problem, facts);
  const std::vector<int64_t> sizes =
      tuned_group_sizes(grouped.along_k() ? grouped.k() : grouped.m(), grouped.experts());
  facts["experts"] = grouped.experts();
  facts["used"] = std::max<int64_t>(1, grouped.experts() - std::ranges::count(sizes, 0));
  facts["largest_group"] = std::ranges::max(sizes);
  facts["products"] = work.count();
  facts["element_bytes"] = work.tokens.element_bytes();
  facts["is_packed"] = !work.packed.empty();
  facts["other_scratch_bytes"] = scratch_bytes;
  facts["epilogue_registers"] = EpilogueNeeds(work.product, kPatchGroups, Fetching::kByPatch).registers;
  return facts;
}

TileFilling::TileFilling(const Point& point, double granule, double cluster) {
  constexpr int kSamples = 8;
  const std::vector<int64_t> sizes =
      tuned_group_sizes(std::llround(kSamples * point.real("m") / point.real("used")), kSamples);
  for (const int64_t size : sizes) {
    const auto group = static_cast<double>(std::max<int64_t>(size, 1));
    tiles += cluster * std::ceil(group / cluster / point.real("tile_n"));
    rows += cluster * std::ceil(group / cluster / granule) * granule;
  }
  rows /= tiles;
  tiles *= point.real("used") / kSamples * std::ceil(point.real("n") / point.real("tile_m"));
}

int64_t most_tiles(const Point& point) {
  const int64_t along_rows = std::min(point["m"], point["m"] / point["tile_n"] + point["experts"]);
  return along_rows * ceil_div(point["n"], point["tile_m"]);
}

void bind_grouped(KernelStepBase& step, gpu::ExpertArguments& arguments, const v1::Problem& problem,
                  const GroupedProduct& work, const Point& point, Rest rest) {
  bind_groups(step, arguments.groups, problem);
  gpu::Tokens& tokens = arguments.tokens;
  bind_view(step, tokens.values, work.tokens);
  if (const auto index = find_operand(problem, OperandRole::kGatherIndex))
    step.bind(tokens.index, matrix_at(problem, *index).base);
  tokens.count = static_cast<gpu::u32>(work.tokens.rows);
  tokens.depth = static_cast<gpu::u32>(work.tokens.columns);
  if (work.token_scales) {
    step.bind(tokens.scales, work.token_scales->base);
    tokens.scales_pitch = static_cast<gpu::u32>(work.token_scales->row_stride);
  }
  arguments.output_tiles = gpu::Divisor::of(static_cast<gpu::u32>(ceil_div(point["n"], point["tile_m"])));
  bind_by_expert(step, arguments.biases[0], problem, OperandRole::kBias);
  bind_by_expert(step, arguments.biases[1], problem, OperandRole::kSecondBias);
  bind_by_expert(step, arguments.scales[0], problem, OperandRole::kScale);
  bind_by_expert(step, arguments.scales[1], problem, OperandRole::kSecondScale);
  arguments.fills_rest = rest == Rest::kFilled;
}

std::string affine_source(const v1::Problem& problem) {
  const auto type_of = [&](OperandRole role) {
    return has_operand(problem, role) ? dtype_name(operand_of(problem, role).dtype()) : "void";
  };
  return fmt::format("\n  using Bias = {};\n  using Scale = {};", type_of(OperandRole::kBias),
                     type_of(OperandRole::kScale));
}

}  // namespace warptune::kernels
