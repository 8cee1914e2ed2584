#include "core/problem/problem.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"
#include "core/problem/words.h"

namespace warptune {

v1::Problem parse_problem(std::string_view line) { return read_words(split_words(line)); }

Form form_of(const v1::Problem& problem) { return operation_of(problem).form(problem); }

std::optional<int> find_operand(const v1::Problem& problem, OperandRole role) {
  const std::vector<Operand>& operands = operation_of(problem).operands;
  if (std::ranges::count(operands, role, &Operand::role) == 0) return std::nullopt;
  for (int index = 0; const Operand& operand : operands) {
    if (operand.is_present != nullptr && !operand.is_present(problem)) continue;
    if (operand.role == role) return index;
    ++index;
  }
  return std::nullopt;
}

const v1::Tensor& operand_of(const v1::Problem& problem, OperandRole role) {
  const std::optional<int> index = find_operand(problem, role);
  if (!index) fail(Code::kInternal, "'{}' has no operand in role {}", problem.text(), static_cast<int>(role));
  return problem.tensors(*index);
}

std::vector<int> right_operands_of(const v1::Problem& problem) {
  std::vector<int> positions;
  for (const OperandRole role : {OperandRole::kRight, OperandRole::kSecondRight, OperandRole::kThirdRight}) {
    if (const std::optional<int> position = find_operand(problem, role)) positions.push_back(*position);
  }
  return positions;
}

OperandRole role_of(const v1::Problem& problem, int index) {
  for (const Operand& operand : operation_of(problem).operands) {
    if (find_operand(problem, operand.role) == index) return operand.role;
  }
  return OperandRole::kExpressionInput;
}

int tensor_index(const v1::Problem& problem, std::string_view name) {
  for (int index = 0; index < problem.tensors_size(); ++index) {
    if (problem.tensors(index).name() == name) return index;
  }
  fail(Code::kInternal, "'{}' has no tensor '{}'", problem.text(), name);
}

std::vector<std::string> coordinates_of(const v1::Problem& problem) {
  return operation_of(problem).coordinates(problem);
}

std::vector<int64_t> extents_of(const v1::Problem& problem) { return operation_of(problem).extents(problem); }

std::vector<int64_t> intermediate_extents_of(const v1::Problem& pair) {
  std::vector<int64_t> extents = extents_of(pair);
  if (is_chain(form_of(pair))) extents.back() = pair.has_gemm() ? pair.gemm().hidden() : pair.conv().hidden();
  return extents;
}

bool is_empty(const v1::Problem& problem) {
  return has_operand(problem, OperandRole::kOutput) &&
         (element_count(output_of(problem)) == 0 || std::ranges::count(extents_of(problem), 0) > 0);
}

std::optional<int> index_of_table(const v1::Problem& problem, std::string_view name) {
  for (const auto& [table, role] :
       {std::pair(OperandRole::kLeft, OperandRole::kGatherIndex), {OperandRole::kOutput, OperandRole::kScatterIndex}}) {
    const std::optional<int> index = find_operand(problem, role);
    if (index && operand_of(problem, table).name() == name) return index;
  }
  return std::nullopt;
}

v1::Tensor as_addressed(const v1::Problem& problem, std::string_view name) {
  const v1::Tensor& stored = problem.tensors(tensor_index(problem, name));
  v1::Tensor addressed = stored;
  if (const std::optional<int> index = index_of_table(problem, name)) {
    (*addressed.mutable_shape() = problem.tensors(*index).shape()).Add(stored.shape(1));
    (*addressed.mutable_strides() = problem.tensors(*index).strides()).Add(stored.strides(1));
  }
  return addressed;
}

double flops_of(const v1::Problem& problem) { return operation_of(problem).flops(problem); }

double traffic_bytes_of(const v1::Problem& problem) { return operation_of(problem).traffic_bytes(problem); }

int64_t footprint_bytes_of(const v1::Problem& problem) {
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) {
    if (tensor.name() != problem.inplace()) bytes += span_bytes(tensor);
  }
  return bytes;
}

}  // namespace warptune
