#include "kernels/problem/operation.h"

#include <array>

#include "kernels/expr/spelling.h"
#include "kernels/support/fail.h"

namespace warptune {
namespace {

std::array<const Operation*, 1> all_operations() { return {&gemm_operation()}; }

}  // namespace

const Operation& operation_named(std::string_view name) {
  const std::string lower = lower_case(name);
  std::vector<std::string> known;
  for (const Operation* operation : all_operations()) {
    if (operation->name == lower) return *operation;
    known.emplace_back(operation->name);
  }
  const std::string choices = join(known, " or ");
  if (lower == "conv" || lower == "elementwise" || lower == "contract" || lower == "custom") {
    fail(Code::kInvalidArgument, "{} problems are not implemented in this release; it tunes {}", lower, choices);
  }
  if (lower.find('=') != std::string::npos) {
    fail(Code::kInvalidArgument, "the problem starts with '{}'; put its operation first: {}", name, choices);
  }
  fail(Code::kInvalidArgument, "unknown operation '{}'; a problem starts with {}", name, choices);
}

const Operation& operation_of(const v1::Problem& problem) {
  for (const Operation* operation : all_operations()) {
    if (operation->kind == problem.operation_case()) return *operation;
  }
  fail(Code::kInvalidArgument, "the problem has no operation; give its text, or set gemm and its tensors");
}

}  // namespace warptune
