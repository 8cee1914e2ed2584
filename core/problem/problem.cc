#include "core/problem/problem.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/expr/expr.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"
#include "core/problem/words.h"

namespace warptune {

v1::Problem parse_problem(std::string_view line) { return read_words(split_words(line)); }

Form form_of(const v1::Problem& problem) {
  if (problem.has_custom()) return Form::kCustom;
  if (problem.has_elementwise()) return Form::kElementwise;
  if (problem.has_contract()) return Form::kContract;
  if (problem.has_conv()) return problem.conv().has_hidden() ? Form::kConvChain : Form::kConv;
  if (problem.gemm().has_hidden()) return Form::kGemmChain;
  return expr::uses_name(problem.epilogue(), "acc2") ? Form::kGated : Form::kGemm;
}

const v1::Tensor& output_of(const v1::Problem& problem) { return problem.tensors(operation_of(problem).output_index); }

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

bool is_empty(const v1::Problem& problem) {
  return element_count(output_of(problem)) == 0 || std::ranges::count(extents_of(problem), 0) > 0;
}

std::optional<int> index_of_table(const v1::Problem& problem, std::string_view name) {
  const bool is_table = (name == "x" && problem.conv().has_gather()) || (name == "y" && problem.conv().has_scatter());
  return is_table ? std::optional(tensor_index(problem, fmt::format("{}_index", name))) : std::nullopt;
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

double flops_of(const v1::Problem& problem) {
  return problem.has_custom() ? problem.custom().flops() : operation_of(problem).flops(problem);
}

double traffic_bytes_of(const v1::Problem& problem) {
  if (problem.custom().has_computes()) return traffic_bytes_of(problem.custom().computes());
  if (problem.has_custom()) {
    int64_t bytes = footprint_bytes_of(problem);
    for (const v1::Kernel::Buffer& buffer : problem.custom().definition().buffers()) {
      if (buffer.access() == v1::Kernel::Buffer::ACCESS_INOUT)
        bytes += span_bytes(problem.tensors(tensor_index(problem, buffer.name())));
    }
    return static_cast<double>(bytes);
  }
  if (is_empty(problem)) return 0;
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) {
    const int64_t addressed = element_count(as_addressed(problem, tensor.name()));
    bytes += std::min(distinct_element_count(tensor), addressed) * dtype_bytes(tensor.dtype());
  }
  return static_cast<double>(bytes);
}

int64_t footprint_bytes_of(const v1::Problem& problem) {
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) {
    if (tensor.name() != problem.inplace()) bytes += span_bytes(tensor);
  }
  return bytes;
}

}  // namespace warptune
