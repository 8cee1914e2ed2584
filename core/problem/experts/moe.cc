// y[t] = sum over s of weights[t,s] * down[e] activation(gate[e] x[t], up[e] x[t]), where e is routes[t,s].
#include <algorithm>
#include <limits>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/experts/experts.h"
#include "core/problem/gemm/packing.h"
#include "core/problem/layout.h"
#include "core/problem/line.h"
#include "core/problem/operation.h"

namespace warptune {
namespace {

/// Gate and up are the two halves of one tensor, and so are their biases.
std::vector<LayoutWord> fused_layouts(const v1::Problem& problem) {
  std::vector<LayoutWord> layouts;
  for (const v1::Tensor& tensor : problem.tensors()) {
    if (tensor.name() != "gate" && tensor.name() != "up" && tensor.name() != "gate_bias" && tensor.name() != "up_bias")
      continue;
    std::vector<int64_t> strides = row_major_strides(tensor);
    strides[0] *= 2;
    layouts.push_back({"fused=1", tensor.name(), strides, true});
  }
  return layouts;
}

std::vector<LayoutWord> read_moe(const Fields& fields, v1::Problem& problem) {
  constexpr std::string_view kRemedy = "a moe needs tokens=, experts=, top=, hidden= and inner=";
  v1::Moe& moe = *problem.mutable_moe();
  const int64_t tokens = fields.required_extent("tokens", kRemedy), experts = read_expert_count(fields, kRemedy);
  const int64_t top = fields.required_extent("top", kRemedy), hidden = fields.required_extent("hidden", kRemedy);
  const int64_t inner = fields.required_extent("inner", kRemedy);
  if (top == 0 || inner == 0) fail(Code::kInvalidArgument, "top and inner must be above 0");
  if (tokens * top > std::numeric_limits<int32_t>::max() ||
      tokens * top * std::max(hidden, inner) > kMaxTensorBytes / 8)
    fail(Code::kInvalidArgument, "{} tokens with {} routes each are too many; cut them into parts", tokens, top);
  if (fields.find("epilogue"))
    fail(Code::kInvalidArgument, "a moe has no epilogue; write activation=, or leave it out");
  moe.set_tokens(tokens);
  moe.set_experts(experts);
  moe.set_top(top);
  moe.set_hidden(hidden);
  moe.set_inner(inner);
  moe.set_biases(fields.is_set("biases"));
  moe.set_scaled(fields.is_set("scaled"));
  if (const auto packing = read_packing(fields, {})) *moe.mutable_packing() = *packing;

  const auto add_weights = [&](const char* name, int64_t outputs, int64_t inputs) {
    std::vector<int64_t> shape =
        moe.has_packing() ? PackedShape(moe.packing(), outputs, inputs).words : std::vector{outputs, inputs};
    shape.insert(shape.begin(), experts);
    add_operand(problem, name, shape);
  };
  add_operand(problem, "x", {tokens, hidden});
  add_weights("gate", inner, hidden);
  add_operand(problem, "y", {tokens, hidden});
  add_weights("up", inner, hidden);
  add_weights("down", hidden, inner);
  add_operand(problem, "routes", {tokens, top});
  add_operand(problem, "weights", {tokens, top});
  if (moe.biases()) {
    for (const char* name : {"gate_bias", "up_bias"}) add_operand(problem, name, {experts, inner});
    add_operand(problem, "down_bias", {experts, hidden});
  }
  if (moe.scaled()) {
    for (const char* name : {"gate_scale", "up_scale", "down_scale"}) add_operand(problem, name, {experts});
  }
  return fields.is_set("fused") ? fused_layouts(problem) : std::vector<LayoutWord>();
}

NamedSizes moe_sizes(const v1::Problem& problem) {
  const v1::Moe& moe = problem.moe();
  return {{"tokens", moe.tokens()},
          {"experts", moe.experts()},
          {"top", moe.top()},
          {"hidden", moe.hidden()},
          {"inner", moe.inner()}};
}

std::vector<std::string> moe_size_words(const v1::Problem& problem) {
  std::vector<std::string> words;
  for (const auto& [key, size] : moe_sizes(problem)) words.push_back(fmt::format("{}={}", key, size));
  std::ranges::move(packing_words(problem), std::back_inserter(words));
  if (problem.moe().biases()) words.emplace_back("biases=1");
  if (problem.moe().scaled()) words.emplace_back("scaled=1");
  return words;
}

double moe_flops(const v1::Problem& problem) {
  const v1::Moe& moe = problem.moe();
  return 6 * static_cast<double>(moe.tokens() * moe.top()) * static_cast<double>(moe.hidden() * moe.inner());
}

int64_t moe_workspace_bytes(const v1::Problem& problem) {
  const v1::Moe& moe = problem.moe();
  const int64_t rounded =
      std::max(rounded_bytes(moe.tokens(), moe.hidden()), rounded_bytes(moe.tokens() * moe.top(), moe.inner()));
  return kDefaultWorkspaceBytes + MixtureLayout(moe).bytes + (moe.packing().rounds_activations() ? rounded : 0);
}

SizePoint moe_size_point(const v1::Problem& problem) {
  const v1::Moe& moe = problem.moe();
  return {"moe" + join(packing_words(problem), " "),
          {log_size(moe.tokens() * moe.top()), log_size(moe.experts()), log_size(moe.hidden()), log_size(moe.inner())}};
}

}  // namespace

const Operation& moe_operation() {
  using Problem = const v1::Problem&;
  constexpr auto kHasBiases = [](Problem p) { return p.moe().biases(); };
  constexpr auto kIsScaled = [](Problem p) { return p.moe().scaled(); };
  static const Operation kMoe = {
      .name = "moe",
      .kind = v1::Problem::kMoe,
      .form = [](Problem) { return Form::kMoe; },
      .operands = {{OperandRole::kLeft},
                   {OperandRole::kRight},
                   {OperandRole::kOutput},
                   {OperandRole::kSecondRight},
                   {OperandRole::kThirdRight},
                   {OperandRole::kRoutes},
                   {OperandRole::kRouteWeights},
                   {OperandRole::kBias, kHasBiases},
                   {OperandRole::kSecondBias, kHasBiases},
                   {OperandRole::kThirdBias, kHasBiases},
                   {OperandRole::kScale, kIsScaled},
                   {OperandRole::kSecondScale, kIsScaled},
                   {OperandRole::kThirdScale, kIsScaled}},
      .keys = {"tokens", "experts", "top", "hidden", "inner", "activation", "fused", "biases", "scaled", "packed",
               "group", "scales", "zeros", "activations"},
      .read = read_moe,
      .size_words = moe_size_words,
      .layout_words = fused_layouts,
      .check_types = check_expert_types,
      .coordinates = [](Problem) { return std::vector<std::string>{"i", "j"}; },
      .longest_sum = [](Problem p) { return std::max(p.moe().hidden(), p.moe().inner()); },
      .flops = moe_flops,
      .traffic_bytes = [](Problem p) { return bytes_with_used_experts(p, p.moe().tokens() * p.moe().top()); },
      .default_workspace_bytes = moe_workspace_bytes,
      .sizes = moe_sizes,
      .size_point = moe_size_point,
  };
  return kMoe;
}

}  // namespace warptune
