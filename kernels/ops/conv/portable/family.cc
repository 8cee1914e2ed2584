#include <fmt/core.h>

#include "kernels/mainloop/sm80/space.h"
#include "kernels/mainloop/sm80/step.h"
#include "kernels/ops/conv/fill/fill.h"
#include "kernels/ops/conv/window.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kPortableConvHeader = "kernels/ops/conv/portable/kernel.cuh";

struct WindowOperand {
  Window window;
  bool rows_are_outer;

  /// Copies run along the channels if they can be vectors, and else along the index whose neighbours are closer.
  /// ldmatrix cannot transpose bytes.
  [[nodiscard]] CopyAccess access() const {
    const int64_t vector = window.first_tap_digit == 0 ? 1 : widest_copy(window.runs());
    if (window.first.element_bytes() == 1) return rows_are_outer ? CopyAccess{true, vector} : CopyAccess{};
    const bool along_outer = vector == 1 && window.cache_lines_along(true) < window.cache_lines_along(false);
    return {rows_are_outer != along_outer, vector};
  }

  [[nodiscard]] std::string loader() const {
    if (const std::optional<std::string> parts = window.index_parts())
      return fmt::format("WindowLoader<Tile, kVector, kThreads, {}, {}>", rows_are_outer, *parts);
    return fmt::format("GeneralWindowLoader<Tile, kVector, kThreads, {}, {}>", rows_are_outer,
                       window.table.has_value());
  }
};

/// The general loader takes a padded window's terms only in their usual order.
Correlation ordered(const Correlation& part) { return input_window(part).index_parts() ? in_memory_order(part) : part; }

std::pair<WindowOperand, WindowOperand> window_operands(const Correlation& part) {
  if (part.is_weight_gradient()) return {{plain_window(part.other, part.outputs), false}, {input_window(part), false}};
  Window filter = filter_window(part);
  const bool outputs_are_contiguous = filter.outer_steps[3] == 1 && filter.inner_steps[0] != 1;
  if (outputs_are_contiguous) {
    filter.outer = std::exchange(filter.inner, {part.outputs, 1, 1, 1});
    filter.outer_steps = std::exchange(filter.inner_steps, {1});
  }
  return {{input_window(part), true}, {filter, !outputs_are_contiguous}};
}

Values portable_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  const auto [a, b] = window_operands(part);
  Values facts = portable_facts(problem, product_of(problem, part), device, a.access(), b.access());
  add_window_facts(problem, part, facts);
  facts["has_index_parts"] = a.window.index_parts() && b.window.index_parts();
  return facts;
}

Values portable_conv_facts(const v1::Problem& problem, const v1::Device& device) {
  return portable_part_facts(problem, device, ordered(largest_of(correlations_of(problem))));
}

void build_portable_part(const v1::Problem& problem, const v1::Device& device, const Correlation& part,
                         std::string_view config, Plan& plan) {
  const Values facts = portable_part_facts(problem, device, part);
  const Point point = closest_point(family_made_by<portable_conv_family>(), facts, config);
  auto [left, right] = window_operands(part);
  if (point.is("swap")) std::swap(left, right);
  const Product product = product_of(problem, part).oriented(point.is("swap"));
  KernelStep<gpu::PortableArguments<gpu::WindowView>> step;
  bind_window(step, step.arguments.left, left.window);
  bind_window(step, step.arguments.right, right.window);
  const KernelText text{kPortableConvHeader, "portable_conv", "PortableArguments<WindowView>",
                        portable_config(product, point, left.loader(), right.loader())};
  finish_portable_step(step, problem, product, text, point, plan);
}

void build_portable_conv(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  fill_unreached(problem, device, Reach::kPhases, plan);
  build_in_turn(plan, correlations_of(problem), [&](const Correlation& part) {
    if (part.taps() > 0) build_portable_part(problem, device, ordered(part), point.config(), plan);
  });
}

}  // namespace

OwnFamily portable_conv_family() {
  Space space;
  space.facts({"has_index_parts"});
  return {.name = "portable_conv",
          .form = Form::kConv,
          .space = portable_space(std::move(space), {.registers = "48", .splits_each_piece = "not has_index_parts"}),
          .revision = revision_of_headers({kPortableConvHeader}),
          .facts = portable_conv_facts,
          .predict_us = predict_portable_us,
          .build = build_portable_conv};
}

}  // namespace warptune::kernels
