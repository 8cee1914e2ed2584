#include <algorithm>
#include <cmath>

#include "core/problem/problem.h"
#include "kernels/family/device_code.h"
#include "kernels/mainloop/sm90/space.h"
#include "kernels/mainloop/sm90/step.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kHopperHeader = "kernels/mainloop/sm90/kernel.cuh";
constexpr int64_t kPanelMultiple = 128;
constexpr int64_t kMostPanels = 1024;

int64_t copied_bytes(const Matrix& operand) {
  Scratch scratch;
  matrix_operand(operand, scratch);
  return scratch.bytes;
}

/// Cuts `whole` into one more part, or into as many more as it takes to make the parts smaller.
void cut_finer(Range& part, int64_t whole, int64_t multiple) {
  if (part.count == 0) return;
  const int64_t even = round_up(ceil_div(whole, ceil_div(whole, part.count) + 1), multiple);
  part.count = std::min(even, (part.count - 1) / multiple * multiple);
}

/// Operands that TMA cannot read are copied into the workspace. If they do not fit, the product is computed in panels,
/// largest first. The whole problem is one panel if it fits, or if no panels of a useful size do.
std::vector<Panel> panels_of(const v1::Problem& problem) {
  const Panel whole = whole_of(problem.gemm());
  Panel panel = whole;
  // Once it is cut, a part of the workspace is left for partial sums.
  for (int64_t room = problem.workspace_bytes();; room = problem.workspace_bytes() / 8 * 7) {
    const Product product(problem, panel);
    const int64_t left = copied_bytes(product.left), right = copied_bytes(product.right);
    if (left + right <= room) break;
    if (panel.batches.count > 1) {
      cut_finer(panel.batches, whole.batches.count, 1);
    } else if (left >= right) {
      cut_finer(panel.rows, whole.rows.count, kPanelMultiple);
    } else {
      cut_finer(panel.columns, whole.columns.count, kPanelMultiple);
    }
    const auto parts = [&](Range Panel::* axis) { return ceil_div((whole.*axis).count, (panel.*axis).count); };
    if (std::min({panel.batches.count, panel.rows.count, panel.columns.count}) <= 0 ||
        parts(&Panel::batches) * parts(&Panel::rows) * parts(&Panel::columns) > kMostPanels) {
      return {whole};
    }
  }

  std::vector<Panel> panels;
  for (const Range batches : ranges_of(whole.batches.count, panel.batches.count)) {
    for (const Range columns : ranges_of(whole.columns.count, panel.columns.count)) {
      for (const Range rows : ranges_of(whole.rows.count, panel.rows.count)) panels.push_back({batches, rows, columns});
    }
  }
  return panels.empty() ? std::vector{whole} : panels;
}

Values hopper_product_facts(const v1::Problem& problem, const Product& product, const v1::Device& device) {
  Scratch scratch;
  const HopperProduct work = matrix_product(product, scratch);
  return hopper_facts(problem, work, device, scratch.bytes);
}

Values panel_facts(const v1::Problem& problem, const v1::Device& device, const Panel& panel) {
  Values facts = hopper_product_facts(problem, Product(problem, panel), device);
  const int64_t elements = panel.batches.count * panel.rows.count * panel.columns.count;
  if (const int64_t all = element_count(output_of(problem)); elements < all) {
    facts["work_percent"] = std::lround(100 * static_cast<double>(all) / static_cast<double>(elements));
    facts["traffic_bytes"] = facts["a_total_bytes"] + facts["b_total_bytes"] + elements * facts["output_bytes"];
  }
  return facts;
}

Values hopper_gemm_facts(const v1::Problem& problem, const v1::Device& device) {
  return panel_facts(problem, device, panels_of(problem).front());
}

void add_trimmed_step(const v1::Problem& problem, const HopperProduct& work, const Point& point, Plan& plan) {
  KernelStep<gpu::TrimmedArguments> step;
  for (const bool left : {true, false}) bind_edge_map(step, step.arguments, work, point, left);
  mark_rows(step, step.arguments.epilogue, point);
  finish_hopper_step(step, step.arguments, problem, work, {kHopperHeader, "hopper_gemm", "TrimmedArguments"}, point,
                     plan);
}

void build_hopper_product(const v1::Problem& problem, const Product& product, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  add_trimmed_step(problem, matrix_product(product, scratch), point, plan);
}

void build_hopper_gemm(const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
  const std::vector<Panel> panels = panels_of(problem);
  const OwnFamily& family = family_made_by<hopper_gemm_family>();
  build_in_turn(plan, panels, [&](const Panel& panel) {
    // `point` has the facts of the first panel.
    const bool is_first = &panel == panels.data();
    const Point own = is_first ? point : closest_point(family, panel_facts(problem, device, panel), point.config());
    build_hopper_product(problem, Product(problem, panel), own, plan);
  });
}

/// Loads one f32 operand in place although K is not its contiguous axis. If both are such operands, it is the larger.
HopperProduct transposing_product(const Product& product, Scratch& scratch) {
  const auto needs_it = [](const Matrix& operand) {
    return operand.element_bytes() == 4 && TmaAccess(operand).needs_repack &&
           !TmaAccess(operand.transposed()).needs_repack;
  };
  const auto operand_of = [&](const Matrix& operand, bool transposes) {
    HopperOperand loaded = matrix_operand(transposes ? operand.transposed() : operand, scratch);
    loaded.k_major &= !transposes;
    return loaded;
  };
  const bool transposes_b =
      needs_it(product.right) && (!needs_it(product.left) || copied_bytes(product.right) >= copied_bytes(product.left));
  return {product, operand_of(product.left, !transposes_b && needs_it(product.left)),
          operand_of(product.right, transposes_b)};
}

Values transposing_facts(const v1::Problem& problem, const Product& product, const v1::Device& device) {
  Scratch scratch;
  const HopperProduct work = transposing_product(product, scratch);
  Values facts = hopper_facts(problem, work, device, scratch.bytes);
  facts["transposes_one"] = problem.tf32() && !(work.a.k_major && work.b.k_major);
  return facts;
}

Space transposing_space() {
  Space space;
  space.facts({"transposes_one"}).require("transposes_one", "it takes tf32 with a row-major b or a column-major a");
  return hopper_space(std::move(space), {.trims_edges = "1"});
}

void build_transposing(const v1::Problem& problem, const Product& product, const Point& point, Plan& plan) {
  Scratch scratch{&plan};
  add_trimmed_step(problem, transposing_product(product, scratch), point, plan);
}

}  // namespace

ProductFamily hopper_product_family() {
  return {"hopper_gemm",
          hopper_space({}, {.trims_edges = "1"}),
          revision_of_headers({kHopperHeader, kRepackHeader}),
          hopper_product_facts,
          predict_hopper_us,
          build_hopper_product};
}

OwnFamily hopper_gemm_family() {
  ProductFamily kernels = hopper_product_family();
  return {kernels.name,      Form::kGemm,        std::move(kernels.space), kernels.revision,
          hopper_gemm_facts, kernels.predict_us, build_hopper_gemm};
}

ProductFamily hopper_gemm_tf32_family() {
  constexpr std::string_view kName = "hopper_gemm_tf32";
  return {kName,
          transposing_space(),
          revision_of_code(revision_of_headers({kHopperHeader, kRepackHeader}).append(kName)),
          transposing_facts,
          predict_hopper_us,
          build_transposing};
}

}  // namespace warptune::kernels
