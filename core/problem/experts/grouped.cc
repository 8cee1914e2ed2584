// d[i,j] = sum over k of a[i,k] * b[e,k,j], where row i belongs to expert e. Or, with along=k,
// d[z,i,j] = sum over the k of expert z of a[i,k] * b[k,j].
#include <algorithm>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/expr/expr.h"
#include "core/problem/experts/experts.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"

namespace warptune {
namespace {

LayoutWord by_columns(const v1::Tensor& matrix) {
  const int64_t rows = matrix.shape(matrix.shape_size() - 2), columns = matrix.shape(matrix.shape_size() - 1);
  std::vector<int64_t> strides = {1, rows};
  if (matrix.shape_size() == 3) strides.insert(strides.begin(), rows * columns);
  return {matrix.name() + "=col", matrix.name(), strides};
}

bool has_second_weights(const v1::Problem& problem) { return expr::uses_name(problem.epilogue(), "acc2"); }

bool read_along_k(const Fields& fields) {
  const std::string along = lower_case(fields.find("along").value_or("m"));
  if (along != "m" && along != "k") fail(Code::kInvalidArgument, "along={} names no axis; write m or k", along);
  for (const char* key : {"gather", "biases", "scaled", "packed"}) {
    if (along == "k" && fields.find(key))
      fail(Code::kInvalidArgument, "along=k does not go with {}=; leave it out", key);
  }
  return along == "k";
}

std::vector<LayoutWord> read_grouped(const Fields& fields, v1::Problem& problem) {
  constexpr std::string_view kRemedy = "a grouped product needs m=, n=, k= and experts=";
  v1::Grouped& grouped = *problem.mutable_grouped();
  const int64_t m = fields.required_extent("m", kRemedy), n = fields.required_extent("n", kRemedy);
  const int64_t k = fields.required_extent("k", kRemedy), experts = read_expert_count(fields, kRemedy);
  grouped.set_m(m);
  grouped.set_n(n);
  grouped.set_k(k);
  grouped.set_experts(experts);
  grouped.set_along_k(read_along_k(fields));
  if (const auto rows = fields.find_extent("gather")) grouped.set_gather(*rows);
  grouped.set_biases(fields.is_set("biases"));
  grouped.set_scaled(fields.is_set("scaled"));
  if (const auto packing = read_packing(fields, {"b", "b2"})) *grouped.mutable_packing() = *packing;
  const bool is_gated = asks_for_acc2(fields) && !grouped.along_k();

  std::vector<int64_t> weights = grouped.has_packing() ? PackedShape(grouped.packing(), n, k).words : std::vector{k, n};
  if (!grouped.along_k()) weights.insert(weights.begin(), experts);
  add_operand(problem, "a", {grouped.has_gather() ? grouped.gather() : m, k});
  add_operand(problem, "b", weights);
  add_operand(problem, "d", grouped.along_k() ? std::vector{experts, m, n} : std::vector{m, n});
  if (is_gated) add_operand(problem, "b2", weights);
  add_operand(problem, "ends", {experts});
  if (grouped.has_gather()) add_operand(problem, "a_index", {m});
  if (grouped.biases()) add_operand(problem, "b_bias", {experts, n});
  if (grouped.biases() && is_gated) add_operand(problem, "b2_bias", {experts, n});
  if (grouped.scaled()) add_operand(problem, "b_scale", {experts});
  if (grouped.scaled() && is_gated) add_operand(problem, "b2_scale", {experts});

  if (!is_gated && fields.find("b2"))
    fail(Code::kInvalidArgument, "b2 belongs to a second product; use acc2 in the epilogue, or leave it out");
  std::vector<LayoutWord> layouts;
  for (int index = 0; index < (is_gated ? 4 : 3); ++index) {
    const v1::Tensor& matrix = problem.tensors(index);
    const std::string layout = lower_case(fields.find(matrix.name()).value_or("row"));
    if (layout != "row" && layout != "col") {
      fail(Code::kInvalidArgument, "unknown layout '{1}'; write {0}=row, {0}=col or {0}.strides=", matrix.name(),
           layout);
    }
    if (layout == "col") layouts.push_back(by_columns(matrix));
  }
  return layouts;
}

/// The words that do not depend on the sizes.
std::vector<std::string> kind_words(const v1::Problem& problem) {
  const v1::Grouped& grouped = problem.grouped();
  std::vector<std::string> words = packing_words(problem);
  if (grouped.along_k()) words.emplace_back("along=k");
  if (grouped.biases()) words.emplace_back("biases=1");
  if (grouped.scaled()) words.emplace_back("scaled=1");
  return words;
}

NamedSizes grouped_sizes(const v1::Problem& problem) {
  const v1::Grouped& grouped = problem.grouped();
  return {{"m", grouped.m()}, {"n", grouped.n()}, {"k", grouped.k()}, {"experts", grouped.experts()}};
}

std::vector<std::string> grouped_size_words(const v1::Problem& problem) {
  std::vector<std::string> words;
  for (const auto& [key, size] : grouped_sizes(problem)) words.push_back(fmt::format("{}={}", key, size));
  if (problem.grouped().has_gather()) words.push_back(fmt::format("gather={}", problem.grouped().gather()));
  std::ranges::move(kind_words(problem), std::back_inserter(words));
  return words;
}

std::vector<LayoutWord> grouped_layout_words(const v1::Problem& problem) {
  std::vector<LayoutWord> words(2 + right_operands_of(problem).size());
  for (int index = 0; LayoutWord & word : words) word = by_columns(problem.tensors(index++));
  return words;
}

/// The workspace holds rounded activations, transposed weights once they are unpacked, and with along=k a copy of each
/// factor that has its terms side by side.
int64_t grouped_workspace_bytes(const v1::Problem& problem) {
  const v1::Grouped& grouped = problem.grouped();
  if (grouped.along_k()) {
    const bool copies_a = problem.tensors(0).strides(0) != 1, copies_b = problem.tensors(1).strides(1) != 1;
    return kDefaultWorkspaceBytes + 2 * grouped.k() * ((copies_a ? grouped.m() : 0) + (copies_b ? grouped.n() : 0));
  }
  if (grouped.packing().rounds_activations())
    return kDefaultWorkspaceBytes + rounded_bytes(problem.tensors(0).shape(0), grouped.k());
  if (!grouped.packing().transposed()) return kDefaultWorkspaceBytes;
  const PackedShape shape(grouped.packing(), grouped.n(), grouped.k());
  return kDefaultWorkspaceBytes + std::ssize(right_operands_of(problem)) * grouped.experts() * shape.strips *
                                      shape.panels * 2 * kPanelOutputs * kPanelInputs;
}

SizePoint grouped_size_point(const v1::Problem& problem) {
  constexpr float kSumWeight = 0.35F;
  const v1::Grouped& grouped = problem.grouped();
  return {"grouped" + join(kind_words(problem), " "),
          {log_size(grouped.m()), log_size(grouped.n()), (grouped.along_k() ? 1 : kSumWeight) * log_size(grouped.k()),
           log_size(grouped.experts())}};
}

}  // namespace

const Operation& grouped_operation() {
  using Problem = const v1::Problem&;
  static const Operation kGrouped = {
      .name = "grouped",
      .kind = v1::Problem::kGrouped,
      .form = [](Problem p) { return p.grouped().along_k() ? Form::kGroupedAlongK : Form::kGrouped; },
      .operands = {{OperandRole::kLeft},
                   {OperandRole::kRight},
                   {OperandRole::kOutput},
                   {OperandRole::kSecondRight, has_second_weights},
                   {OperandRole::kGroupEnds},
                   {OperandRole::kGatherIndex, [](Problem p) { return p.grouped().has_gather(); }},
                   {OperandRole::kBias, [](Problem p) { return p.grouped().biases(); }},
                   {OperandRole::kSecondBias, [](Problem p) { return p.grouped().biases() && has_second_weights(p); }},
                   {OperandRole::kScale, [](Problem p) { return p.grouped().scaled(); }},
                   {OperandRole::kSecondScale,
                    [](Problem p) { return p.grouped().scaled() && has_second_weights(p); }}},
      .keys = {"m", "n", "k", "experts", "along", "gather", "biases", "scaled", "a", "b", "d", "b2", "packed", "group",
               "scales", "zeros", "transposed", "activations"},
      .reserved_coordinates = {"z", "i", "j"},
      .read = read_grouped,
      .size_words = grouped_size_words,
      .layout_words = grouped_layout_words,
      .check_types = check_expert_types,
      .coordinates =
          [](Problem p) {
            return p.grouped().along_k() ? std::vector<std::string>{"z", "i", "j"} : std::vector<std::string>{"i", "j"};
          },
      .longest_sum = [](Problem p) { return p.grouped().k(); },
      .flops =
          [](Problem p) {
            return (has_second_weights(p) ? 4 : 2) * static_cast<double>(p.grouped().m() * p.grouped().n()) *
                   static_cast<double>(p.grouped().k());
          },
      .traffic_bytes =
          [](Problem p) {
            return p.grouped().along_k() ? Operation::distinct_bytes_of(p)
                                         : bytes_with_used_experts(p, p.grouped().m());
          },
      .default_workspace_bytes = grouped_workspace_bytes,
      .sizes = grouped_sizes,
      .size_point = grouped_size_point,
  };
  return kGrouped;
}

}  // namespace warptune
