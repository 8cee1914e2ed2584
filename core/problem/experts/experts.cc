#include "core/problem/experts/experts.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/base/fail.h"
#include "core/problem/dtype.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/operation.h"

namespace warptune {

int64_t read_expert_count(const Fields& fields, std::string_view remedy) {
  const int64_t experts = fields.required_extent("experts", remedy);
  if (experts < 1 || experts > kMaxExperts)
    fail(Code::kInvalidArgument, "experts={} is not supported; give 1 to {}", experts, kMaxExperts);
  return experts;
}

std::vector<int64_t> tuned_group_sizes(int64_t rows, int64_t experts) {
  constexpr double kWidestRatio = 6;
  // Multiples of the golden ratio spread the popularities evenly, in no order.
  std::vector<double> shares(experts);
  for (double expert = 0; double& share : shares)
    share = std::pow(kWidestRatio, std::fmod(++expert * std::numbers::phi, 1));
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<int64_t> sizes(experts);
  std::ranges::transform(shares, sizes.begin(),
                         [&](double share) { return std::llround(share / shares.back() * static_cast<double>(rows)); });
  std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
  return sizes;
}

double share_of_experts_used(int64_t rows, int64_t experts) {
  return 1 -
         static_cast<double>(std::ranges::count(tuned_group_sizes(rows, experts), 0)) / static_cast<double>(experts);
}

double bytes_with_used_experts(const v1::Problem& problem, int64_t rows) {
  if (is_empty(problem)) return 0;
  double bytes = Operation::distinct_bytes_of(problem);
  const double unused = 1 - share_of_experts_used(rows, operand_of(problem, OperandRole::kRight).shape(0));
  for (const int position : right_operands_of(problem)) {
    const v1::Tensor& weights = problem.tensors(position);
    if (weights.strides(0) != 0)
      bytes -= unused * static_cast<double>(distinct_element_count(weights) * dtype_bytes(weights.dtype()));
  }
  return bytes;
}

int64_t rounded_bytes(int64_t rows, int64_t columns) {
  return (rows + 4) * ((columns + kPanelInputs - 1) / kPanelInputs) * (kPanelInputs + int64_t{sizeof(float)});
}

void check_expert_types(const v1::Problem& problem) {
  const v1::Tensor& activations = operand_of(problem, OperandRole::kLeft);
  const auto require = [](const v1::Tensor& tensor, std::initializer_list<v1::DataType> types, std::string_view names) {
    if (std::ranges::count(types, tensor.dtype()) == 0)
      fail(Code::kInvalidArgument, "{} is {}; make it {}", tensor.name(), dtype_name(tensor.dtype()), names);
  };
  require(activations, {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16}, "f16 or bf16");
  if (is_packed(problem)) check_packed_tensors(problem);
  for (int index = 1; index < problem.tensors_size(); ++index) {
    const v1::Tensor& tensor = problem.tensors(index);
    const OperandRole role = role_of(problem, index);
    const bool is_output = role == OperandRole::kOutput;
    if (is_index(role)) {
      require(tensor, {v1::DATA_TYPE_I32, v1::DATA_TYPE_I64}, "i32 or i64");
      if (role == OperandRole::kGatherIndex) require(tensor, {v1::DATA_TYPE_I32}, "i32");
      if (role != OperandRole::kRoutes && strides_of(tensor) != row_major_strides(tensor))
        fail(Code::kInvalidArgument, "the elements of {} must be contiguous; copy it", tensor.name());
    } else if (is_right(role) ? !is_packed(problem) : is_output && problem.has_moe()) {
      require(tensor, {activations.dtype()},
              fmt::format("{}, as {} is", dtype_name(activations.dtype()), activations.name()));
    } else if (role == OperandRole::kSecondBias || role == OperandRole::kSecondScale) {
      const v1::Tensor& first = problem.tensors(index - 1);
      require(tensor, {first.dtype()}, fmt::format("{}, as {} is", dtype_name(first.dtype()), first.name()));
    } else if (!is_right(role) && !is_output && role != OperandRole::kExpressionInput) {
      require(tensor, {v1::DATA_TYPE_F16, v1::DATA_TYPE_BF16, v1::DATA_TYPE_F32}, "f16, bf16 or f32");
    }
  }
}

}  // namespace warptune
