#include "tuner/check/grouped_sums.h"

#include <algorithm>

#include "core/problem/gemm/packing.h"
#include "core/problem/problem.h"
#include "tuner/check/unpacking.h"

namespace warptune::tuner {

reference::Matrices matrices_of(const v1::Tensor& tensor, const void* data) {
  reference::Matrices matrices{.data = data, .type = static_cast<reference::Type>(tensor.dtype())};
  int axis = tensor.shape_size();
  for (reference::LoopGroup* group : {&matrices.column, &matrices.row, &matrices.batch}) {
    if (--axis >= 0) *group = {1, {{tensor.shape(axis), 0, tensor.strides(axis)}}};
  }
  return matrices;
}

DeviceBuffer GroupedSums::operator()(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors,
                                     const reference::Matrices& left, const reference::Coverage& coverage,
                                     int64_t blocks) const {
  constexpr int64_t kShortestPart = 64, kBlocksPerSm = 6;
  const auto view_of = [&](OperandRole first, OperandRole second) {
    const std::optional<int> index = find_operand(problem, product == 0 ? first : second);
    return index ? matrices_of(problem.tensors(*index), tensors[*index]) : reference::Matrices{};
  };
  const v1::Grouped& grouped = problem.grouped();
  DeviceBuffer acc(blocks * coverage.block_rows * coverage.block_columns * int64_t{sizeof(double)});
  reference::GroupedProductArguments arguments{
      .coverage = coverage,
      .a = left,
      .b = view_of(OperandRole::kRight, OperandRole::kSecondRight),
      .ends = view_of(OperandRole::kGroupEnds, OperandRole::kGroupEnds),
      .bias = view_of(OperandRole::kBias, OperandRole::kSecondBias),
      .scale = view_of(OperandRole::kScale, OperandRole::kSecondScale),
      .experts = grouped.experts(),
      .depth = grouped.k(),
      .along_k = grouped.along_k(),
      .power = power,
      .parts = static_cast<int>(
          std::max<int64_t>(1, std::min(kBlocksPerSm * gpu.device().sm_count() / std::max<int64_t>(blocks, 1),
                                        grouped.k() / kShortestPart))),
      .acc = acc.data<double>()};
  // These three are then indexed by the expert, the output's column and the term.
  arguments.scale.batch = std::exchange(arguments.scale.column, {});
  arguments.bias.batch = std::exchange(arguments.bias.row, std::exchange(arguments.bias.column, {}));
  std::swap(arguments.b.row, arguments.b.column);
  if (grouped.has_packing()) {
    const v1::Tensor& words = problem.tensors(right_operands_of(problem)[product]);
    arguments.packing = reference_packing_of(grouped.packing());
    arguments.expert_bytes = 4 * words.strides(0);
    arguments.strip_bytes = 4 * words.shape(2);
    arguments.is_transposed = grouped.packing().transposed();
    arguments.rounding = weights_rounding_of(problem);
  }
  gpu.set_bytes(acc.data(), 0, acc.bytes());
  gpu.run("grouped_product", blocks * arguments.parts, arguments);
  return acc;
}

}  // namespace warptune::tuner
