#include "kernels/ops/packed/format.h"

#include <algorithm>
#include <array>

#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/problem.h"
#include "kernels/mainloop/config_source.h"

namespace warptune::kernels {
namespace {

/// About how many instructions unpack a pair of weights.
int64_t pair_instructions(const v1::Packing& packing, v1::DataType activations) {
  const bool has_nibbles = format_of(packing.codes()).bits == 4;
  const bool scales_in_pairs = (has_nibbles || activations == v1::DATA_TYPE_F16) &&
                               (packing.scales() == activations || dtype_bytes(packing.scales()) == 1);
  return (packing.codes() == v1::DATA_TYPE_E2M1 ? 6 : is_integer(packing.codes()) ? 4 : 2) + (scales_in_pairs ? 0 : 4);
}

}  // namespace

gpu::PanelFormat panel_format_of(const v1::Packing& packing) {
  // Both are in the order of their enumerations.
  constexpr std::array kCodes = {v1::DATA_TYPE_U4, v1::DATA_TYPE_U8, v1::DATA_TYPE_E2M1, v1::DATA_TYPE_E4M3};
  constexpr std::array kScales = {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16, v1::DATA_TYPE_F32, v1::DATA_TYPE_E4M3,
                                  v1::DATA_TYPE_E8M0};
  const PanelLayout layout(packing);
  return {.codes = static_cast<gpu::CodeType>(std::ranges::find(kCodes, packing.codes()) - kCodes.begin()),
          .scales = static_cast<gpu::ScaleType>(std::ranges::find(kScales, packing.scales()) - kScales.begin()),
          .group = packing.group(),
          .shares_scales = packing.shares_scales(),
          .has_zero_points = packing.zero_points(),
          .scales_offset = layout.scales,
          .zero_points_offset = layout.zero_points,
          .bytes = layout.bytes};
}

std::string panel_format_source(const v1::Packing& packing) {
  const gpu::PanelFormat format = panel_format_of(packing);
  return WARPTUNE_CONFIG_SOURCE(PanelFormat, format, codes, scales, group, shares_scales, has_zero_points,
                                scales_offset, zero_points_offset, bytes);
}

Product packed_product(const v1::Problem& problem, const Panel& panel) {
  Product product(problem, panel);
  const int64_t depth = problem.gemm().k();
  product.right = {.dtype = product.left.dtype,
                   .rows = panel.columns.count,
                   .columns = depth,
                   .row_stride = depth,
                   .column_stride = 1};
  return product;
}

void add_packed_facts(const v1::Problem& problem, Values& facts) {
  const v1::Packing& packing = packing_of(problem);
  const gpu::PanelFormat format = panel_format_of(packing);
  facts["b_total_bytes"] =
      std::ssize(right_operands_of(problem)) * span_bytes(operand_of(problem, OperandRole::kRight));
  facts["is_transposed"] = packing.transposed();
  facts["is_rounded"] = packing.rounds_activations();
  facts["shares_scales"] = packing.shares_scales();
  facts["panel_bytes"] = format.bytes;
  facts["panel_registers"] =
      2 * format.bits() + 128 / format.group * (1 + (dtype_bytes(packing.scales()) == 4) + format.has_zero_points);
  facts["pair_instructions"] = pair_instructions(packing, operand_of(problem, OperandRole::kLeft).dtype());
}

Space declare_packed_facts() {
  Space space;
  space.facts({"is_transposed", "is_rounded", "shares_scales", "panel_bytes", "panel_registers", "pair_instructions"})
      .require("not is_transposed", "it takes no transposed weights");
  return space;
}

}  // namespace warptune::kernels
