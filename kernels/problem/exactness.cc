#include "kernels/problem/exactness.h"

#include <algorithm>
#include <limits>

#include "kernels/expr/expr.h"
#include "kernels/expr/functions.h"
#include "kernels/expr/types.h"
#include "kernels/problem/contract.h"
#include "kernels/problem/problem.h"
#include "kernels/support/fail.h"

namespace warptune {
namespace {

/// The largest product of two i8 values is -128 * -128.
constexpr int64_t kMostI8Terms = std::numeric_limits<int32_t>::max() / (128 * 128);

int64_t longest_sum_of(const v1::Conv& conv) {
  int64_t taps = 1, output_pixels = conv.n();
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    const int64_t reach = conv.dilation(axis) * (conv.filter(axis) - 1) + 1;
    taps *= conv.filter(axis);
    output_pixels *= (conv.size(axis) + 2 * conv.pad(axis) - reach) / conv.stride(axis) + 1;
  }
  if (conv.pass() == v1::Conv::PASS_WGRAD) return output_pixels;
  const int64_t channels = conv.pass() == v1::Conv::PASS_DGRAD ? conv.k() : conv.c();
  return std::max(channels / conv.groups() * taps, conv.hidden());
}

int64_t longest_sum_of(const v1::Contract& contract) {
  const std::string output = letters_of(contract)[2];
  int64_t terms = 1;
  for (const char letter : distinct_letters(contract)) {
    if (output.find(letter) == std::string::npos) terms *= extent_of(contract, letter);
  }
  return terms;
}

/// The most products that any one sum has.
int64_t longest_sum_of(const v1::Problem& problem) {
  if (problem.has_gemm()) return std::max(problem.gemm().k(), problem.gemm().hidden());
  if (problem.has_conv()) return longest_sum_of(problem.conv());
  return problem.has_contract() ? longest_sum_of(problem.contract()) : 0;
}

void check_powers(const v1::Expr& node, const v1::Problem& problem) {
  if (!node.has_call()) return;
  const auto& arguments = node.call().arguments();
  const auto is_integer = [&](const v1::Expr& each) { return expr::is_integer(each, problem); };
  if (expr::function_of(node.call()).op == expr::Op::kPower && !is_integer(node) &&
      std::ranges::all_of(arguments, is_integer)) {
    fail(Code::kInvalidArgument,
         "{} would be computed in floats, and the output is an integer; write the exponent as a literal of 0 or more, "
         "or multiply the base by 1.0 to accept rounding",
         expr::format(node));
  }
  for (const v1::Expr& argument : arguments) check_powers(argument, problem);
}

}  // namespace

void check_exact(const v1::Problem& problem) {
  if (problem.has_custom() || is_empty(problem)) return;
  if (problem.tensors(0).dtype() == v1::DATA_TYPE_I8 && longest_sum_of(problem) > kMostI8Terms) {
    fail(Code::kInvalidArgument,
         "a sum of {} i8 products can overflow its 32-bit accumulator; cut it into parts of at most {} terms, and add "
         "those in i64",
         longest_sum_of(problem), kMostI8Terms);
  }
  if (expr::is_wide_integer(output_of(problem).dtype())) check_powers(problem.epilogue(), problem);
}

}  // namespace warptune
