#include "kernels/catalog/least_time.h"

#include <algorithm>
#include <array>

#include "core/expr/expr.h"
#include "core/expr/masks.h"
#include "core/problem/conv/conv.h"
#include "core/problem/dtype.h"
#include "core/problem/experts/experts.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"

namespace warptune::kernels {
namespace {

/// A quarter of the shortest time that an H100 or an H200 has shown.
constexpr double kLeastLaunchUs = 0.25;

/// Clocks boost a little past their rating, and some of a sample's writes are still in L2 when it ends.
constexpr double kArithmeticAllowance = 1.05;
constexpr double kBandwidthAllowance = 1.1;

/// Of one SM's tensor cores, on dense 16-bit operands. A later architecture gets twice the highest known.
double half_flops_per_clock(int architecture) {
  if (architecture == 80 || architecture == 87) return 2048;
  if (architecture < 90) return 1024;
  if (architecture == 90) return 4096;
  if (architecture < 120) return 8192;
  return architecture < 130 ? 2048 : 16384;
}

std::vector<const v1::Tensor*> factors_of(const v1::Problem& problem) {
  std::vector<const v1::Tensor*> factors;
  if (has_accumulator(problem)) factors.push_back(&operand_of(problem, OperandRole::kLeft));
  for (const int position : right_operands_of(problem)) factors.push_back(&problem.tensors(position));
  return factors;
}

double flops_per_clock(const v1::Problem& problem, int architecture) {
  int bits = packing_of(problem).rounds_activations() ? 8 : 64;
  for (const v1::Tensor* factor : factors_of(problem)) bits = std::min(bits, format_of(factor->dtype()).bits);
  if (bits <= 16 || problem.tf32()) return half_flops_per_clock(architecture) * 16 / bits;
  if (architecture == 80) return 128;
  // 128 lanes multiply and add, and Hopper's tensor cores match that in f64. Later ones can emulate both types.
  return architecture <= 90 ? 256 : half_flops_per_clock(architecture) / 4;
}

/// The least shares of a problem's products, and of its operands' elements, that matter to the output.
struct NeededShares {
  double products = 1;
  double operands = 1;
};

/// Products with padding may be left out, and a stride may step over pixels.
NeededShares needed_shares_of(const v1::Conv& conv) {
  constexpr int64_t kLongestCountedFilter = 4096;
  NeededShares shares;
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    const int64_t outputs = output_extent(conv, axis), stride = conv.stride(axis), taps = conv.filter(axis);
    if (taps > kLongestCountedFilter) return {0, 0};
    int64_t pairs = 0, most_pixels = 0, used_taps = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t start = tap * conv.dilation(axis) - conv.pad(axis);
      const auto outputs_before = [&](int64_t pixel) {
        return std::clamp<int64_t>((pixel - start + stride - 1) / stride, 0, outputs);
      };
      const int64_t pixels = outputs_before(conv.size(axis)) - outputs_before(0);
      pairs += pixels;
      most_pixels = std::max(most_pixels, pixels);
      used_taps += pixels > 0 ? 1 : 0;
    }
    if (pairs == 0) return {0, 0};
    shares.products *= static_cast<double>(pairs) / static_cast<double>(outputs * taps);
    shares.operands *=
        std::min(static_cast<double>(most_pixels) / static_cast<double>(std::max(outputs, conv.size(axis))),
                 static_cast<double>(used_taps) / static_cast<double>(taps));
  }
  return shares;
}

NeededShares needed_shares_of(const v1::Problem& problem) {
  if (problem.has_conv()) return needed_shares_of(problem.conv());
  const v1::Moe& moe = problem.moe();
  const v1::Grouped& grouped = problem.grouped();
  if (problem.has_moe()) return {1, share_of_experts_used(moe.tokens() * moe.top(), moe.experts())};
  if (form_of(problem) == Form::kGrouped) return {1, share_of_experts_used(grouped.m(), grouped.experts())};
  return {};
}

/// Whether each element of the output needs these leaves, whatever its coordinates.
bool always_uses(const v1::Problem& problem, const std::function<bool(const v1::Expr&)>& is_input) {
  bool is_used = false;
  expr::for_each_leaf(problem.epilogue(), [&](const v1::Expr& leaf) { is_used |= is_input(leaf); });
  return is_used && !expr::condition_of_use(problem.epilogue(), coordinates_of(problem), is_input);
}

/// Whether it is a comparison or a tensor of integers, either of which may be 0 for whole rows.
bool may_be_mask(const v1::Problem& problem, const v1::Expr& node) {
  constexpr std::array<std::string_view, 7> kTests = {"<", "<=", ">", ">=", "==", "!=", "not"};
  if (node.has_call()) return std::ranges::count(kTests, node.call().function()) > 0;
  const std::string& name = node.has_element() ? node.element().tensor() : node.name();
  const auto tensor = std::ranges::find(problem.tensors(), name, &v1::Tensor::name);
  return tensor != problem.tensors().end() && is_integer(tensor->dtype());
}

bool has_selection(const v1::Problem& problem, const v1::Expr& node) {
  const std::string& function = node.call().function();
  return function == "where" || function == "and" || function == "or" ||
         std::ranges::any_of(node.call().arguments(), [&](const v1::Expr& argument) {
           return (function == "*" && may_be_mask(problem, argument)) || has_selection(problem, argument);
         });
}

/// A table's rows count as none: its index may name the same one throughout.
double distinct_bytes(const v1::Problem& problem, const v1::Tensor& tensor) {
  if (index_of_table(problem, tensor.name())) return 0;
  return static_cast<double>(format_of(tensor.dtype()).bytes_for(distinct_element_count(tensor)));
}

/// What no launch can leave out.
struct NeededWork {
  double bytes = 0;
  double flops = 0;
  double flops_per_clock = 1;
};

NeededWork needed_work_of(const v1::Problem& problem, int architecture) {
  if (is_empty(problem)) return {};
  const v1::Tensor& output = output_of(problem);
  double flops = 0, bytes = distinct_bytes(problem, output);
  if (has_accumulator(problem) && (!problem.has_epilogue() || always_uses(problem, expr::is_sum))) {
    const NeededShares shares = needed_shares_of(problem);
    flops = shares.products * flops_of(problem);
    for (const v1::Tensor* factor : factors_of(problem)) bytes += shares.operands * distinct_bytes(problem, *factor);
  }
  // An expression's own inputs count only where nothing can spare their loads: a selection, a mask or a beta of 0.
  if (!has_accumulator(problem) && !has_selection(problem, problem.epilogue()) &&
      !expr::uses_name(problem.epilogue(), "beta")) {
    for (const v1::Tensor& tensor : problem.tensors())
      bytes += &tensor == &output ? 0 : distinct_bytes(problem, tensor);
  }
  return {bytes, flops, flops > 0 ? flops_per_clock(problem, architecture) : 1};
}

/// A kernel need not read all of its inputs, unless an output's expression does. Its `flops` may count what a mask or
/// sparsity spares it, so those get twice the peak of the narrowest type that it could use.
NeededWork needed_work_of_custom(const v1::Problem& problem, int architecture) {
  const auto& buffers = problem.custom().definition().buffers();
  double written = 0, most_read = 0;
  bool has_bytes = false;
  for (int index = 0; index < std::min(buffers.size(), problem.tensors_size()); ++index) {
    const v1::Kernel::Buffer& buffer = buffers[index];
    has_bytes |= dtype_bytes(problem.tensors(index).dtype()) == 1;
    if (buffer.access() != v1::Kernel::Buffer::ACCESS_OUT || buffer.is_unchecked()) continue;
    const auto bytes = distinct_bytes(problem, problem.tensors(index));
    written += bytes;
    if (buffer.has_expression())
      most_read =
          std::max(most_read, needed_work_of(spec::expression_problem(problem, index), architecture).bytes - bytes);
  }
  return {written + most_read, problem.custom().flops(), 2 * half_flops_per_clock(architecture) * (has_bytes ? 2 : 1)};
}

}  // namespace

LeastTime least_time(const v1::Problem& problem, const v1::Device& device, double cached_bytes) {
  if (is_empty(problem)) return {};
  const NeededWork work =
      (problem.has_custom() ? needed_work_of_custom : needed_work_of)(problem, device.architecture());
  std::array<LeastTime, 3> bounds{LeastTime{kLeastLaunchUs, "the cost of a launch"}};
  if (const double clocks_per_us = 1.0 * device.sm_count() * device.sm_clock_mhz(); clocks_per_us > 0) {
    bounds[1] = {
        work.flops / (kArithmeticAllowance * clocks_per_us * work.flops_per_clock),
        problem.has_custom() ? "its arithmetic peak and the spec's flops" : "its arithmetic peak for this type"};
  }
  if (device.memory_gb_per_s() > 0) {
    bounds[2] = {(work.bytes - cached_bytes) / (kBandwidthAllowance * 1e3 * device.memory_gb_per_s()),
                 "its memory's bandwidth"};
  }
  return std::ranges::max(bounds, {}, &LeastTime::us);
}

std::optional<double> roofline_us(const v1::Problem& problem, const v1::Device& device, double flops, double bytes) {
  if (!(device.memory_gb_per_s() > 0 && bytes > 0)) return std::nullopt;
  const double memory_us = bytes / (1e3 * device.memory_gb_per_s());
  if (flops == 0) return memory_us;
  const int architecture = device.architecture();
  const double clocks_per_us = 1.0 * device.sm_count() * device.sm_clock_mhz();
  if (problem.has_custom() || (architecture != 80 && architecture != 90) || clocks_per_us <= 0) return std::nullopt;
  return std::max(memory_us, flops / (clocks_per_us * flops_per_clock(problem, architecture)));
}

}  // namespace warptune::kernels
