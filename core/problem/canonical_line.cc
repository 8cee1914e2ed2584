// The canonical line is the key of every stored result: a change to its spelling orphans them.
#include <algorithm>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/epilogue.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/objective.h"
#include "core/problem/operation.h"

namespace warptune {
namespace {

void write_dtypes(const v1::Problem& problem, std::vector<std::string>& words) {
  // The line's `dtype` is that of the last factor that is not packed. With no factor, it is that of the first input,
  // which follows the output, or else the output's.
  const int fallback = find_operand(problem, OperandRole::kLeft).value_or(std::min(1, problem.tensors_size() - 1));
  const OperandRole last = is_packed(problem) ? OperandRole::kLeft : OperandRole::kRight;
  const v1::DataType dtype = problem.tensors(find_operand(problem, last).value_or(fallback)).dtype();
  words.push_back(fmt::format("dtype={}", dtype_name(dtype)));
  for (int index = 0; index < problem.tensors_size(); ++index) {
    const v1::Tensor& tensor = problem.tensors(index);
    if (tensor.name() == problem.inplace()) continue;
    const bool required = role_of(problem, index) == OperandRole::kOutput && must_state_output_dtype(problem, dtype);
    if (required || tensor.dtype() != default_dtype(problem, index, dtype)) {
      words.push_back(fmt::format("{}.dtype={}", tensor.name(), dtype_name(tensor.dtype())));
    }
  }
  if (problem.tf32()) words.emplace_back("math=tf32");
}

void write_layouts(const v1::Problem& problem, std::vector<std::string>& words) {
  const std::vector<LayoutWord> layouts = operation_of(problem).layout_words(problem);
  std::vector<std::string> attributes;
  for (const v1::Tensor& tensor : problem.tensors()) {
    if (tensor.name() == problem.inplace()) continue;
    if (const std::vector<int64_t> strides = strides_of(tensor); strides != row_major_strides(tensor)) {
      const auto layout = std::ranges::find_if(layouts, [&](const LayoutWord& candidate) {
        return candidate.tensor == tensor.name() && canonical_strides(tensor, candidate.strides) == strides;
      });
      if (layout != layouts.end()) {
        if (std::ranges::count(words, layout->word) == 0) words.push_back(layout->word);
      } else {
        attributes.push_back(fmt::format("{}.strides={}", tensor.name(), format_extents(strides)));
      }
    }
    if (tensor.offset() != 0) attributes.push_back(fmt::format("{}.offset={}", tensor.name(), tensor.offset()));
  }
  words.insert(words.end(), attributes.begin(), attributes.end());
}

void write_epilogue(const v1::Problem& problem, std::vector<std::string>& words) {
  if (problem.has_activation())
    words.push_back(fmt::format("activation=\"{}\"", format_epilogue(problem.activation(), problem)));
  if (problem.has_epilogue())
    words.push_back(
        fmt::format("{}=\"{}\"", operation_of(problem).expression_key, format_epilogue(problem.epilogue(), problem)));
  std::vector<std::string> listed;
  for (const std::string& scalar : problem.scalars()) {
    if (!is_builtin_scalar(scalar)) listed.push_back(scalar);
  }
  if (!listed.empty()) words.push_back("scalars=" + join(listed, ","));
  if (!problem.inplace().empty()) words.push_back("inplace=" + problem.inplace());
}

}  // namespace

std::string canonical_line(const v1::Problem& problem) {
  const Operation& operation = operation_of(problem);
  std::vector<std::string> words = operation.size_words(problem);
  for (std::string& word : words) {
    // A shell would take an arrow for a redirection.
    if (word.find('>') != std::string::npos) word.insert(word.find('=') + 1, "\"").append("\"");
  }
  words.emplace(words.begin(), operation.name);
  write_dtypes(problem, words);
  write_layouts(problem, words);
  write_epilogue(problem, words);
  if (problem.workspace_bytes() != operation.default_workspace_bytes(problem)) {
    words.push_back(fmt::format("workspace={}", problem.workspace_bytes()));
  }
  return with_objective(join(words, " "), objective_of(problem));
}

}  // namespace warptune
