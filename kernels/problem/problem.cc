#include "kernels/problem/problem.h"

#include "kernels/problem/layout.h"
#include "kernels/problem/line.h"
#include "kernels/problem/operation.h"
#include "kernels/problem/words.h"
#include "kernels/support/fail.h"

namespace warptune {

v1::Problem parse_problem(std::string_view line) { return read_words(split_words(line)); }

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

double flops_of(const v1::Problem& problem) { return operation_of(problem).flops(problem); }

double traffic_bytes_of(const v1::Problem& problem) {
  if (element_count(output_of(problem)) == 0) return 0;
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) {
    bytes += distinct_element_count(tensor) * dtype_bytes(tensor.dtype());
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
