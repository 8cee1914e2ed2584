// A typed problem is spelled out as words and read back, so that both forms pass the same checks.
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/expr/lexer.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/objective.h"
#include "core/problem/operation.h"
#include "core/problem/problem.h"

namespace warptune {
namespace {

/// A tensor that is left out, or has no type, takes what it would in a line whose `dtype` is the first one stated.
void spell_tensors(const v1::Problem& problem, std::vector<std::string>& words) {
  bool has_dtype = false;
  for (const v1::Tensor& tensor : problem.tensors()) {
    const std::string& name = tensor.name();
    if (!expr::is_name(name))
      fail(Code::kInvalidArgument, "'{}' cannot name a tensor; use letters, digits and _", name);
    if (tensor.dtype() != v1::DATA_TYPE_UNSPECIFIED) {
      if (!has_dtype) words.push_back(fmt::format("dtype={}", dtype_name(tensor.dtype())));
      has_dtype = true;
      words.push_back(fmt::format("{}.dtype={}", name, dtype_name(tensor.dtype())));
    }
    if (!tensor.strides().empty()) {
      words.push_back(fmt::format("{}.strides={}", name, format_extents(strides_of(tensor))));
    }
    if (tensor.offset() != 0 || name != problem.inplace()) {
      words.push_back(fmt::format("{}.offset={}", name, tensor.offset()));
    }
  }
}

v1::Problem read_typed_fields(const v1::Problem& typed) {
  const Operation& operation = operation_of(typed);
  std::vector<std::string> words = operation.size_words(typed);
  words.emplace(words.begin(), operation.name);
  spell_tensors(typed, words);
  if (typed.has_activation()) words.push_back("activation=" + expr::format(typed.activation()));
  if (typed.has_epilogue()) words.push_back(operation.expression_key + "=" + expr::format(typed.epilogue()));
  if (!typed.scalars().empty())
    words.push_back("scalars=" + join({typed.scalars().begin(), typed.scalars().end()}, ","));
  if (!typed.inplace().empty()) words.push_back("inplace=" + typed.inplace());
  if (typed.tf32()) words.emplace_back("math=tf32");
  if (typed.has_workspace_bytes()) words.push_back(fmt::format("workspace={}", typed.workspace_bytes()));

  v1::Problem problem = read_words(words);
  for (const v1::Tensor& given : typed.tensors()) {
    for (const v1::Tensor& tensor : problem.tensors()) {
      if (tensor.name() != given.name() || given.shape().empty() || shape_of(given) == shape_of(tensor)) continue;
      fail(Code::kInvalidArgument,
           "{} has shape [{}], but the problem's sizes make it [{}]; correct it or leave it out", given.name(),
           format_extents(shape_of(given)), format_extents(shape_of(tensor)));
    }
  }
  return problem;
}

bool has_typed_fields(const v1::Problem& problem) {
  return problem.operation_case() != v1::Problem::OPERATION_NOT_SET || !problem.tensors().empty() ||
         problem.has_epilogue() || problem.has_activation() || !problem.scalars().empty() ||
         !problem.inplace().empty() || problem.tf32() || problem.has_workspace_bytes();
}

}  // namespace

v1::Problem normalize(const v1::Problem& problem) {
  const bool has_operation = problem.operation_case() != v1::Problem::OPERATION_NOT_SET;
  v1::Problem normal = has_operation ? operation_of(problem).normalize(problem) : Operation::normalize_keys(problem);
  if (problem.least_energy()) aim_at_least_energy(normal);
  if (!problem.name().empty()) normal.set_name(checked_label(problem.name()));
  if (problem.count() < 0)
    fail(Code::kInvalidArgument, "count is negative ({}); it must be 0 or more", problem.count());
  if (problem.count() > 0) normal.set_count(problem.count());
  return normal;
}

v1::Problem Operation::normalize_keys(const v1::Problem& problem) {
  const bool is_typed = has_typed_fields(problem);
  if (is_typed && !problem.text().empty() && problem.operation_case() == v1::Problem::OPERATION_NOT_SET) {
    fail(Code::kInvalidArgument, "the problem has a text and only some typed fields; state all of it in the text");
  }
  v1::Problem normal = is_typed && problem.text().empty() ? read_typed_fields(problem) : parse_problem(problem.text());
  if (is_typed && !problem.text().empty()) {
    const v1::Problem typed = read_typed_fields(problem);
    if (typed.text() != with_objective(normal.text(), v1::OBJECTIVE_TIME)) {
      fail(Code::kInvalidArgument, "the problem's text is '{}', but its typed fields say '{}'; give only one of them",
           normal.text(), typed.text());
    }
  }
  return normal;
}

}  // namespace warptune
