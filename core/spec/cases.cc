#include "core/spec/cases.h"

#include <algorithm>
#include <optional>

#include "core/base/fail.h"
#include "core/spec/definition.h"

namespace warptune::spec {
namespace {

bool takes_scalar(const google::protobuf::RepeatedPtrField<v1::Kernel::Argument>& arguments,
                  const std::string& scalar) {
  return std::ranges::any_of(arguments, [&](const v1::Kernel::Argument& argument) {
    return argument.scalar() == scalar || takes_scalar(argument.structure().fields(), scalar);
  });
}

/// Whether the references can tell what `changed`, which differs in that scalar alone, must give. An expression may
/// have the value written out, and a reference kernel may not take it.
bool references_follow(const v1::Problem& problem, const v1::Problem& changed, const std::string& scalar) {
  const v1::Kernel& kernel = problem.custom().definition();
  bool has_expression = false, is_in_expression = false;
  for (int index = 0; index < kernel.buffers_size(); ++index) {
    if (!kernel.buffers(index).has_expression()) continue;
    has_expression = true;
    is_in_expression |= expression_problem(problem, index).text() != expression_problem(changed, index).text();
  }
  if (has_expression && !is_in_expression) return false;
  return !kernel.has_reference_call() || takes_scalar(kernel.reference_call().arguments(), scalar);
}

void put_case(const v1::Case& given, v1::Kernel& kernel) {
  const auto entry = [](const auto& entries, const std::string& name) {
    if (!entries.contains(name) || !entries.at(name).has_artifact())
      fail(Code::kInvalidArgument, "a case has no artifact for {}", name);
    return entries.at(name);
  };
  const bool has_function = !kernel.reference_function().empty();
  for (v1::Kernel::Buffer& buffer : *kernel.mutable_buffers()) {
    if (buffer.data().is_sample() || (has_function && starts_with_data(buffer)))
      *buffer.mutable_data() = entry(given.data(), buffer.name());
    if (is_from_function(kernel, buffer)) *buffer.mutable_expected() = entry(given.expected(), buffer.name());
  }
  for (v1::Kernel::Scalar& scalar : *kernel.mutable_scalars()) {
    if (given.scalars().contains(scalar.name())) scalar.set_value(given.scalars().at(scalar.name()));
  }
}

}  // namespace

bool needs_cases(const v1::Kernel& kernel) {
  return !kernel.reference_function().empty() ||
         std::ranges::any_of(kernel.buffers(), [](const auto& buffer) { return buffer.data().is_sample(); });
}

bool is_from_function(const v1::Kernel& kernel, const v1::Kernel::Buffer& buffer) {
  return !kernel.reference_function().empty() && is_output(buffer) &&
         buffer.reference_case() == v1::Kernel::Buffer::REFERENCE_NOT_SET;
}

std::vector<v1::Problem> problems_of_cases(v1::Problem problem) {
  if (!needs_cases(problem.custom().definition())) return {std::move(problem)};
  google::protobuf::RepeatedPtrField<v1::Case> cases;
  cases.Swap(problem.mutable_custom()->mutable_cases());
  if (cases.empty()) {
    fail(Code::kInvalidArgument,
         "the data of {} comes from its author's host; name its spec, or call tune_kernel again",
         problem.custom().kernel());
  }
  std::vector<v1::Problem> problems;
  for (const v1::Case& each : cases)
    put_case(each, *problems.emplace_back(problem).mutable_custom()->mutable_definition());
  return problems;
}

std::vector<v1::Problem> with_other_scalars(const v1::Problem& problem) {
  const auto& scalars = problem.custom().definition().scalars();
  std::vector<v1::Problem> others;
  for (const bool is_high : {false, true}) {
    std::optional<v1::Problem> other;
    for (int index = 0; index < scalars.size(); ++index) {
      const v1::Kernel::Scalar& usual = scalars[index];
      const double end = is_high ? usual.range().high() : usual.range().low();
      if (usual.has_range() ? end == usual.value() : is_high) continue;
      const v1::Problem& before = other ? *other : problem;
      v1::Problem changed = before;
      changed.mutable_custom()->mutable_definition()->mutable_scalars(index)->set_value(
          usual.has_range() ? end : 3.0 / (4 + index) * (usual.value() == 0 ? 0.5 : usual.value()));
      if (references_follow(before, changed, usual.name())) other = std::move(changed);
    }
    if (other) others.push_back(std::move(*other));
  }
  return others;
}

}  // namespace warptune::spec
