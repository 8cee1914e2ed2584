#include "core/problem/operation.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"

namespace warptune {

// Each is defined in its operation's folder.
const Operation& gemm_operation();
const Operation& conv_operation();
const Operation& contract_operation();
const Operation& elementwise_operation();
const Operation& grouped_operation();
const Operation& moe_operation();
const Operation& custom_operation();

namespace {

auto all_operations() {
  return std::array{&gemm_operation(),    &conv_operation(), &contract_operation(), &elementwise_operation(),
                    &grouped_operation(), &moe_operation(),  &custom_operation()};
}

}  // namespace

std::vector<std::string> operation_names() {
  std::vector<std::string> names;
  for (const Operation* operation : all_operations()) names.emplace_back(operation->name);
  return names;
}

std::string operation_choices() {
  const std::vector<std::string> names = operation_names();
  return join({names.begin(), names.end() - 1}, ", ") + " or " + names.back();
}

const Operation& operation_named(std::string_view name) {
  const std::string lower = lower_case(name);
  for (const Operation* operation : all_operations()) {
    if (operation->name == lower) return *operation;
  }
  const std::string choices = operation_choices();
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

float log_size(int64_t size) { return std::log(static_cast<float>(std::max<int64_t>(size, 1))); }

v1::Tensor& add_operand(v1::Problem& problem, std::string_view name, const std::vector<int64_t>& shape) {
  v1::Tensor& tensor = *problem.add_tensors();
  tensor.set_name(std::string(name));
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  return tensor;
}

std::vector<int64_t> Operation::output_shape(const v1::Problem& problem) { return shape_of(output_of(problem)); }

double Operation::distinct_bytes_of(const v1::Problem& problem) {
  if (is_empty(problem)) return 0;
  int64_t bytes = 0;
  for (const v1::Tensor& tensor : problem.tensors()) {
    const int64_t addressed = element_count(as_addressed(problem, tensor.name()));
    bytes += format_of(tensor.dtype()).bytes_for(std::min(distinct_element_count(tensor), addressed));
  }
  return static_cast<double>(bytes);
}

bool asks_for_acc2(const Fields& fields) {
  const std::string epilogue = fields.find("epilogue").value_or("");
  return epilogue.find("acc2") != std::string::npos && expr::uses_name(expr::parse(epilogue), "acc2");
}

void check_product_types(const v1::Problem& problem) {
  const v1::Tensor &a = operand_of(problem, OperandRole::kLeft), &b = operand_of(problem, OperandRole::kRight);
  const auto is_fp8 = [](v1::DataType type) { return format_of(type).bits == 8 && !is_integer(type); };
  if (a.dtype() != b.dtype() && !(is_fp8(a.dtype()) && is_fp8(b.dtype()))) {
    fail(Code::kInvalidArgument, "{} is {} and {} is {}; give them one type (only fp8 types may mix)", a.name(),
         dtype_name(a.dtype()), b.name(), dtype_name(b.dtype()));
  }
  if (format_of(a.dtype()).use != NumberFormat::Use::kMultiplied) {
    fail(Code::kInvalidArgument, "a {} cannot multiply {}; make {} and {} one of {}", operation_of(problem).name,
         dtype_name(a.dtype()), a.name(), b.name(), join(dtype_names(NumberFormat::Use::kMultiplied), ", "));
  }
  for (const int position : right_operands_of(problem)) {
    if (const v1::Tensor& other = problem.tensors(position); other.dtype() != b.dtype()) {
      fail(Code::kInvalidArgument, "{} is {} and {} is {}; give them one type", b.name(), dtype_name(b.dtype()),
           other.name(), dtype_name(other.dtype()));
    }
  }
  if (problem.tf32() && a.dtype() != v1::DATA_TYPE_F32) {
    fail(Code::kInvalidArgument, "math=tf32 is for f32 operands, and these are {}; remove it", dtype_name(a.dtype()));
  }
}

}  // namespace warptune
