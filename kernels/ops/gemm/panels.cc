#include "kernels/ops/gemm/panels.h"

#include "kernels/mainloop/sm90/step.h"

namespace warptune::kernels {
namespace {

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

}  // namespace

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

}  // namespace warptune::kernels
