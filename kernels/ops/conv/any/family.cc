#include <fmt/core.h>

#include <algorithm>

#include "kernels/mainloop/sm90/space.h"
#include "kernels/ops/conv/any/operand.h"
#include "kernels/ops/conv/fill/fill.h"
#include "kernels/ops/conv/unfold/unfold.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kAnyHeader = "kernels/ops/conv/any/kernel.cuh";
/// From so many multiply-adds on, a launch that copies the filter costs less than loading it by threads for each tile.
constexpr double kWorthAFilterCopy = 0x1p29;

struct AnyProduct {
  AnyProduct(const v1::Problem& problem, const Correlation& part, Scratch& scratch)
      : product(product_of(problem, part)),
        a(part.is_weight_gradient()
              ? AnyOperand::preferring_tma(plain_window(part.other, part.outputs), false, part.groups, false, scratch)
              : AnyOperand(input_window(part), true)),
        b(part.is_weight_gradient() ? AnyOperand(input_window(part), false)
                                    : AnyOperand::preferring_tma(filter_window(part), true, part.groups,
                                                                 may_copy_filter(problem, part), scratch)) {}

  AnyProduct(const Product& product, Scratch& scratch)
      : product(product), a(operand_of(product.left, scratch)), b(operand_of(product.right, scratch)) {}

  static AnyOperand operand_of(const Matrix& matrix, Scratch& scratch) {
    const Window window{.first = matrix,
                        .batch_stride = matrix.batch_stride,
                        .outer = {1, 1, 1, matrix.rows},
                        .inner = {matrix.columns, 1, 1, 1},
                        .outer_steps = {0, 0, 0, matrix.row_stride},
                        .inner_steps = {matrix.column_stride}};
    return AnyOperand::preferring_tma(window, true, matrix.batch, false, scratch);
  }

  static bool may_copy_filter(const v1::Problem& problem, const Correlation& part) {
    const double weights =
        static_cast<double>(part.groups * part.outputs) * static_cast<double>(part.inputs * part.taps());
    return weights * static_cast<double>(part.pixel_count()) >= kWorthAFilterCopy &&
           2 * part.other.bytes() <= static_cast<double>(problem.workspace_bytes());
  }

  [[nodiscard]] HopperProduct work() const { return {product, a.loaded(), b.loaded()}; }

  [[nodiscard]] Values facts(const v1::Problem& problem, const v1::Device& device, int64_t scratch_bytes) const {
    Values facts = hopper_facts(problem, work(), device, scratch_bytes);
    facts.insert({{"has_wide_elements", product.left.element_bytes() > 1},
                  {"fits_threads", a.fits() && b.fits()},
                  {"a_row_cost", a.row_cost()},
                  {"b_row_cost", b.row_cost()},
                  {"a_row_loads", a.row_loads()},
                  {"b_row_loads", b.row_loads()}});
    return facts;
  }

  void add_step(const v1::Problem& problem, const Point& point, Plan& plan) const {
    const bool swap = point.is("swap");
    KernelStep<gpu::AnyStrideArguments> step;
    const std::string left = (swap ? b : a).bind(step, step.arguments.left_view, point["left_rows"]);
    const std::string right = (swap ? a : b).bind(step, step.arguments.right_view, point["right_rows"]);
    const std::string config = fmt::format("\n  using Left = {};\n  using Right = {};", left, right);
    finish_hopper_step(step, step.arguments, problem, work(), {kAnyHeader, "hopper_any", "AnyStrideArguments", config},
                       point, plan);
  }

  Product product;
  AnyOperand a, b;
};

Space any_space() {
  Space space;
  space
      .facts(
          {"has_wide_elements", "fits_threads", "is_needed", "a_row_cost", "b_row_cost", "a_row_loads", "b_row_loads"})
      .require("has_wide_elements", "it takes no 8-bit operands")
      .require("fits_threads", "it gathers, a tensor spans 2^31 elements, or the padded axes have over 31 taps")
      .prefer("is_needed");
  space = hopper_space(std::move(space), {.trims_edges = "1",
                                          .loads_by_threads = "1",
                                          .thread_clocks = "(left_rows * where(swap, b_row_cost, a_row_cost) + "
                                                           "right_rows * where(swap, a_row_cost, b_row_cost)) // 10"});
  // Where the consumers take some of their registers, the producers spill if a step has more than two units.
  space.prefer(
      "registers <= 120 or left_rows * where(swap, b_row_loads, a_row_loads) + right_rows * where(swap, a_row_loads, "
      "b_row_loads) <= 256");
  return space;
}

/// Whether hopper_conv reads the windows where they lie, and fills its steps with them.
bool is_for_im2col(const Correlation& part) {
  const int64_t bytes = part.input.first.element_bytes();
  const auto is_plain = [](const Images& images) {
    return plain_window(images, images.channels).runs().has_rows_aligned_to(16);
  };
  return is_plain(part.input) && part.inputs * bytes >= 128 &&
         (!part.is_weight_gradient() || (bytes == 2 && is_plain(part.other))) &&
         std::ranges::all_of(part.axes, [](const WindowAxis& axis) { return axis.stride <= 8; });
}

Values any_part_facts(const v1::Problem& problem, const v1::Device& device, const Correlation& part) {
  Scratch scratch;
  const AnyProduct operands(problem, in_memory_order(part), scratch);
  Values facts = operands.facts(problem, device, scratch.bytes);
  add_window_facts(problem, part, facts);
  facts["is_needed"] = !is_for_im2col(part) && part.inputs * part.outputs >= 16;
  return facts;
}

/// Every phase must fit, and not only the largest.
Values any_conv_facts(const v1::Problem& problem, const v1::Device& device) {
  const std::vector<Correlation> parts = correlations_of(problem);
  Values facts = any_part_facts(problem, device, largest_of(parts));
  for (const Correlation& part : parts) {
    if (parts.size() > 1 && !AnyOperand(input_window(part), true).fits()) facts["fits_threads"] = 0;
  }
  return facts;
}

void build_any_part(const v1::Problem& problem, const Correlation& part, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  AnyProduct(problem, in_memory_order(part), scratch).add_step(problem, point, plan);
}

void build_any_conv(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  fill_unreached(problem, device, Reach::kPhases, plan);
  build_in_turn(plan, correlations_of(problem), [&](const Correlation& part) {
    if (part.taps() == 0) return;
    const Values facts = any_part_facts(problem, device, part);
    build_any_part(problem, part, closest_point(family_made_by<hopper_conv_any_family>(), facts, point.config()), plan);
  });
}

Values any_gemm_facts(const v1::Problem& problem, const Product& product, const v1::Device& device) {
  Scratch scratch;
  const AnyProduct operands(product, scratch);
  Values facts = operands.facts(problem, device, scratch.bytes);
  facts["is_needed"] = operands.a.row_cost() + operands.b.row_cost() > 0;
  return facts;
}

void build_any_gemm(const v1::Problem& problem, const Product& product, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  AnyProduct(product, scratch).add_step(problem, point, plan);
}

}  // namespace

ProductFamily hopper_gemm_any_family() {
  return {"hopper_gemm_any", any_space(),       revision_of_headers({kAnyHeader}),
          any_gemm_facts,    predict_hopper_us, build_any_gemm};
}

OwnFamily hopper_conv_any_family() {
  return {.name = "hopper_conv_any",
          .form = Form::kConv,
          .space = any_space(),
          .revision = revision_of_headers({kAnyHeader, kUnfoldHeader}),
          .facts = any_conv_facts,
          .predict_us = predict_hopper_us,
          .build = build_any_conv};
}

}  // namespace warptune::kernels
