#include "kernels/ops/elementwise/walk.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/expr/expr.h"
#include "core/problem/dtype.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/problem.h"
#include "kernels/epilogue/formula.h"
#include "kernels/family/device_code.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kMostPartElements = int64_t{1} << 30;
/// A cut at a multiple of this leaves every tensor aligned as it was.
constexpr int64_t kCutMultiple = 256;

/// A method of the formula's argument for each coordinate that it uses.
std::string counted_coordinates(const v1::Problem& problem, const Walk& walk) {
  std::string methods;
  for (const std::string& name : coordinates_of(problem)) {
    if (!expr::uses_name(problem.epilogue(), name)) continue;
    const auto mode = std::ranges::find(walk.modes, name, &Mode::letters);
    methods +=
        fmt::format(" int {}() const {{ return {}; }}", name,
                    mode == walk.modes.end() ? "0" : fmt::format("this->coordinate({})", mode - walk.modes.begin()));
  }
  return methods;
}

bool is_read_once(const Walk& walk, size_t tensor) {
  return std::ranges::none_of(walk.modes, [&](const Mode& mode) { return mode.strides[tensor] == 0; });
}

}  // namespace

Walk::Walk(const v1::Problem& problem) : modes(modes_of(problem)), tensors{matrix_at(problem, 0)} {
  for (const v1::Expr::Element& element : expr::elements_of(problem.epilogue()))
    tensors.push_back(matrix_at(problem, tensor_index(problem, element.tensor())));
  sort_by_stride(modes, 0);
  modes = merged(modes);
  if (modes.empty()) modes.push_back({.strides = std::vector<int64_t>(tensors.size())});
  origins.resize(modes.size());
}

std::vector<Walk> Walk::parts() const {
  if (count_of(modes) <= kMostPartElements) return {*this};
  const size_t cut = std::ranges::max_element(modes, {}, &Mode::extent) - modes.begin();
  const int64_t extent = modes[cut].extent,
                half = extent > 2 * kCutMultiple ? round_up(extent / 2, kCutMultiple) : extent / 2;
  Walk lower = *this, upper = *this;
  lower.modes[cut].extent = half;
  upper.modes[cut].extent -= half;
  upper.origins[cut] += half;
  for (size_t n = 0; Matrix & tensor : upper.tensors) tensor.advance(half * stride(n++, cut));
  std::vector<Walk> all = lower.parts();
  std::ranges::move(upper.parts(), std::back_inserter(all));
  return all;
}

int64_t Walk::alignment(size_t tensor, int64_t vector) const {
  return std::min(vector, 16 / tensors[tensor].element_bytes());
}

bool Walk::rows_start_at(size_t tensor, int64_t phase, int64_t elements) const {
  return (tensors[tensor].offset - phase) % elements == 0 &&
         std::all_of(modes.begin() + 1, modes.end(),
                     [&](const Mode& mode) { return mode.strides[tensor] % elements == 0; });
}

void declare_walk(Space& space) {
  space
      .facts({"elements", "length", "modes", "operands", "output_bytes", "narrowest_bytes", "widest_bytes",
              "loaded_bytes", "streamed_bytes", "output_is_contiguous", "traffic_bytes", "formula_instructions"})
      .facts({"architecture", "sm_count", "shared_per_block", "clock_mhz", "gb_per_s"})
      .require("architecture >= 80", "it needs sm_80 or later")
      .choose("vector", {1, 2, 4, 8, 16})
      .require("vector * narrowest_bytes <= 16", "a vector of the narrowest tensor has at most 16 bytes")
      .prefer("vector == 1 or (output_is_contiguous and vector <= length and vector * widest_bytes <= 32)")
      .prefer("vector * widest_bytes >= 16 or 4 * vector > length or not output_is_contiguous")
      // The caches drop first what is loaded (1), or stored as well (2).
      .choose("hints", {0, 1, 2});
}

Values walk_facts(const v1::Problem& problem, const Walk& walk, const v1::Device& device) {
  const int64_t output_bytes = walk.tensors[0].element_bytes();
  int64_t narrowest = output_bytes, widest = output_bytes, loaded = 0, streamed = 0;
  for (size_t n = 1; n < walk.tensors.size(); ++n) {
    if (walk.stride(n, 0) == 0) continue;
    const int64_t bytes = walk.tensors[n].element_bytes();
    narrowest = std::min(narrowest, bytes);
    widest = std::max(widest, bytes);
    if (is_read_once(walk, n)) streamed += bytes;
    loaded += walk.stride(n, 0) == 1 && walk.rows_start_at(n, 0, 16 / bytes) ? bytes : std::max<int64_t>(bytes, 4);
  }
  return {{"elements", count_of(walk.modes)},
          {"length", walk.modes[0].extent},
          {"modes", std::ssize(walk.modes)},
          {"operands", std::ssize(walk.tensors) - 1},
          {"output_bytes", output_bytes},
          {"narrowest_bytes", narrowest},
          {"widest_bytes", widest},
          {"loaded_bytes", loaded},
          {"streamed_bytes", streamed},
          {"output_is_contiguous", walk.stride(0, 0) == 1},
          {"traffic_bytes", static_cast<int64_t>(traffic_bytes_of(problem))},
          {"formula_instructions", formula_instructions(problem)},
          {"architecture", device.architecture()},
          {"sm_count", device.sm_count()},
          {"shared_per_block", device.shared_bytes_per_block()},
          {"clock_mhz", device.sm_clock_mhz()},
          {"gb_per_s", static_cast<int64_t>(device.memory_gb_per_s())}};
}

double predict_walk_us(const Point& p, double blocks, double wasted_bytes, double bytes_in_flight) {
  constexpr double kBytesToHideLatency = 48'000;  // On their way to each SM.
  const double busy_sms = std::clamp(blocks, 1.0, p.real("sm_count"));
  const double per_run = 10 + (p.real("operands") + 1) * (2 + 2 * p.real("modes"));
  const double instructions = p.real("elements") * (2 + p.real("formula_instructions") + per_run / p.real("vector"));
  const double issue_us = instructions / (110 * busy_sms * p.real("clock_mhz"));
  const double memory_us = (p.real("traffic_bytes") + wasted_bytes) / (900 * p.real("gb_per_s")) *
                           std::sqrt(p.real("sm_count") / busy_sms) *
                           std::max(1.0, kBytesToHideLatency / bytes_in_flight);
  return 1.2 + (std::max(issue_us, memory_us) + 0.05 * issue_us) * (1 + 0.002 * p.real("hints"));
}

std::string input_type(const Walk& walk, size_t tensor, bool is_aligned, const Point& point) {
  const std::string_view type = dtype_name(walk.tensors[tensor].dtype);
  const int64_t stride = walk.stride(tensor, 0);
  if (stride == 0) return fmt::format("ConstantInput<Config, {}>", type);
  if (stride != 1 || !is_aligned) return fmt::format("StridedInput<Config, {}, {}>", type, stride == 1);
  return fmt::format("VectorInput<Config, {}, {}>", type, point.is("hints") && is_read_once(walk, tensor));
}

void finish_walk_step(KernelStep<gpu::ElementwiseArguments>& step, const v1::Problem& problem, const Walk& walk,
                      const std::vector<int64_t>& extents, const WalkText& text, const Point& point, Plan& plan) {
  gpu::ElementwiseArguments& arguments = step.arguments;
  arguments.items = 1;
  for (size_t mode = 0; mode < walk.modes.size(); ++mode) {
    const auto extent = static_cast<gpu::u32>(mode < extents.size() ? extents[mode] : walk.modes[mode].extent);
    arguments.items *= extent;
    arguments.extents[mode] = gpu::Divisor::of(extent);
    arguments.origins[mode] = static_cast<gpu::u32>(walk.origins[mode]);
  }
  arguments.length = static_cast<gpu::u32>(walk.modes[0].extent);
  for (size_t n = 0; n < walk.tensors.size(); ++n) {
    step.bind(arguments.data[n], walk.tensors[n].base);
    for (size_t mode = 0; mode < walk.modes.size(); ++mode) arguments.steps[n][mode] = walk.stride(n, mode);
  }
  for (int n = 0; n < problem.scalars_size(); ++n) step.bind_scalar(arguments.scalars[n], n);
  step.step().set_dependent_launch(point["architecture"] >= 90);

  const std::string declarations = fmt::format(
      R"(struct Config {{
  static constexpr int kModes = {modes}, kVector = {vector};
  static constexpr bool kStreamsStores = {streams};{config}
}};

struct ElementwiseOp {{
  using Output = {output};
  using Inputs = InputList<{inputs}>;
{members}
}};)",
      fmt::arg("modes", walk.modes.size()), fmt::arg("vector", point["vector"]),
      fmt::arg("streams", point["hints"] == 2), fmt::arg("config", text.config),
      fmt::arg("output", dtype_name(walk.tensors[0].dtype)),
      fmt::arg("inputs", fmt::format("{}", fmt::join(text.inputs, ", "))),
      fmt::arg("members", formula_members(problem, counted_coordinates(problem, walk), coordinates_of(problem))));
  KernelEntry entry{
      {kMathHeader, text.header}, declarations, text.function, "Config, ElementwiseOp", "ElementwiseArguments"};
  // Left to itself, ptxas spills a long formula's registers to fit more blocks on an SM.
  entry.launch_bounds = std::to_string(text.most_threads) + (point["formula_instructions"] > 64 ? ", 1" : "");
  add_kernel_step(step, entry, static_cast<int>(point["architecture"]), plan);
}

}  // namespace warptune::kernels
