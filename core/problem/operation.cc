#include "core/problem/operation.h"

#include <array>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune {
namespace {

std::array<const Operation*, 4> all_operations() {
  return {&gemm_operation(), &conv_operation(), &elementwise_operation(), &contract_operation()};
}

}  // namespace

const Operation& operation_named(std::string_view name) {
  const std::string lower = lower_case(name);
  std::vector<std::string> known;
  for (const Operation* operation : all_operations()) {
    if (operation->name == lower) return *operation;
    known.emplace_back(operation->name);
  }
  const std::string choices = join(known, ", ") + " or custom";
  if (lower.find('=') != std::string::npos) {
    fail(Code::kInvalidArgument, "the problem starts with '{}'; put its operation first: {}", name, choices);
  }
  fail(Code::kInvalidArgument, "unknown operation '{}'; a problem starts with {}", name, choices);
}

const Operation& operation_of(const v1::Problem& problem) {
  for (const Operation* operation : all_operations()) {
    if (operation->kind == problem.operation_case()) return *operation;
  }
  fail(Code::kInvalidArgument,
       "the problem has no operation; give its text, or set one, such as gemm, and its tensors");
}

void check_product_types(const v1::Problem& problem) {
  const v1::Tensor &a = problem.tensors(0), &b = problem.tensors(1);
  const auto is_fp8 = [](v1::DataType type) { return type == v1::DATA_TYPE_E4M3 || type == v1::DATA_TYPE_E5M2; };
  if (a.dtype() != b.dtype() && !(is_fp8(a.dtype()) && is_fp8(b.dtype()))) {
    fail(Code::kInvalidArgument, "{} is {} and {} is {}; give them one type (only e4m3 and e5m2 may mix)", a.name(),
         dtype_name(a.dtype()), b.name(), dtype_name(b.dtype()));
  }
  if (is_integer(a.dtype()) && a.dtype() != v1::DATA_TYPE_I8) {
    fail(Code::kInvalidArgument, "a {} cannot multiply {}; make {} and {} one of f16, bf16, f32, f64, e4m3, e5m2, i8",
         operation_of(problem).name, dtype_name(a.dtype()), a.name(), b.name());
  }
  if (is_pair(form_of(problem)) && problem.tensors(3).dtype() != b.dtype()) {
    fail(Code::kInvalidArgument, "{} is {} and {} is {}; give them one type", b.name(), dtype_name(b.dtype()),
         problem.tensors(3).name(), dtype_name(problem.tensors(3).dtype()));
  }
  if (problem.tf32() && a.dtype() != v1::DATA_TYPE_F32) {
    fail(Code::kInvalidArgument, "math=tf32 is for f32 operands, and these are {}; remove it", dtype_name(a.dtype()));
  }
}

}  // namespace warptune
