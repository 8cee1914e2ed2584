#include "kernels/ops/conv/any/operand.h"

#include <algorithm>

#include "kernels/mainloop/config_source.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/any/config.h"
#include "kernels/ops/conv/unfold/unfold.h"

namespace warptune::kernels {
namespace {

/// Joins the digits of an index that continue each other. Returns whether only one is left.
bool join_digits(PerDigit& extents, PerDigit& steps) {
  PerDigit joined = {1, 1, 1, 1}, joined_steps = {};
  size_t last = 0;
  for (size_t digit = 0; digit < extents.size(); ++digit) {
    if (extents.at(digit) == 1) continue;
    if (joined.at(last) != 1 && steps.at(digit) != joined_steps.at(last) * joined.at(last)) ++last;
    if (joined.at(last) == 1) joined_steps.at(last) = steps.at(digit);
    joined.at(last) *= extents.at(digit);
  }
  extents = joined;
  steps = joined_steps;
  return last == 0;
}

}  // namespace

AnyOperand::AnyOperand(Window window, bool rows_are_outer)
    : window_(std::move(window)),
      rows_are_outer_(rows_are_outer),
      is_padded_(window_.is_padded()),
      parts_(window_.index_parts()) {
  const int64_t outer_lines = window_.cache_lines_along(true), inner_lines = window_.cache_lines_along(false);
  lanes_along_rows_ = rows_are_outer ? outer_lines <= inner_lines : inner_lines <= outer_lines;
  lines_ = std::min(outer_lines, inner_lines);
  element_bytes_ = window_.first.element_bytes();
  if (!is_padded_) {
    const bool is_outer_even = join_digits(window_.outer, window_.outer_steps),
               is_inner_even = join_digits(window_.inner, window_.inner_steps);
    is_walk_even_ = lanes_along_outer() ? is_inner_even : is_outer_even;
  }
  // Padding may lie between two pixels or two taps, but never between two channels.
  const bool may_widen = !lanes_along_rows_ && (!is_padded_ || (rows_are_outer_ && window_.first_tap_digit > 0));
  if (may_widen && !try_widening(16)) try_widening(4);
}

/// Makes neighbours along K one element of `bytes`, if all such elements are aligned.
bool AnyOperand::try_widening(int64_t bytes) {
  const int64_t factor = bytes / element_bytes_;
  Window wide = window_;
  int64_t& step = (rows_are_outer_ ? wide.inner_steps : wide.outer_steps)[0];
  if (step != 1 || factor < 2) return false;
  step = factor;
  bool is_aligned = wide.first.offset % factor == 0;
  const auto divide = [&](int64_t& value) {
    is_aligned &= value % factor == 0;
    value /= factor;
  };
  divide((rows_are_outer_ ? wide.inner : wide.outer)[0]);
  divide(wide.batch_stride);
  std::ranges::for_each(wide.outer_steps, divide);
  std::ranges::for_each(wide.inner_steps, divide);
  if (!is_aligned) return false;
  window_ = wide;
  element_bytes_ = bytes;
  return true;
}

AnyOperand AnyOperand::preferring_tma(const Window& window, bool rows_are_outer, int64_t batch, bool may_copy,
                                      Scratch& scratch) {
  AnyOperand operand(window, rows_are_outer);
  std::optional<Matrix> matrix = window.as_matrix(batch);
  if (matrix && !rows_are_outer) matrix = matrix->transposed();
  if (matrix && TmaAccess(*matrix).needs_repack) matrix.reset();
  if (!matrix && may_copy) {
    Window groups = window;
    groups.outer = {count_of(window.outer), batch, 1, 1};
    groups.outer_steps = {window.outer_steps[3], window.batch_stride};
    matrix = unfold(groups, scratch);
    matrix->batch = batch;
    matrix->rows = groups.outer[0];
    matrix->batch_stride = batch > 1 ? matrix->rows * matrix->row_stride : 0;
  }
  if (matrix) operand.loaded_ = matrix_operand(*matrix, scratch);
  return operand;
}

bool AnyOperand::fits() const { return loaded_.map || parts_; }

int64_t AnyOperand::row_cost() const {
  if (loaded_.map) return 0;
  const int64_t loads = row_loads(), shuffles = is_walk_even_ ? 0 : is_padded_ ? 2 : 1;
  if (element_bytes_ == 16) return 10 * std::min<int64_t>(lines_, 4) + 10 + 3 * shuffles;
  return 10 * loads * std::max<int64_t>(lines_, 2) +
         (lanes_along_rows_ ? 3 + 4 * shuffles * loads : 10 + 10 * shuffles);
}

std::string AnyOperand::bind(KernelStepBase& step, gpu::ThreadOperandArguments& arguments, int64_t rows) const {
  if (loaded_.map) return "ByTma";
  bind_window(step, arguments.view, window_);
  arguments.depth = static_cast<gpu::u32>(count_of(rows_are_outer_ ? window_.inner : window_.outer));
  const gpu::ThreadLoad load{.rows = static_cast<int>(round_up(rows, 8)),
                             .rows_are_outer = rows_are_outer_,
                             .lanes_along_rows = lanes_along_rows_,
                             .words = element_bytes_ == 16 ? 4 : 1,
                             .is_walk_even = is_walk_even_};
  return fmt::format(
      "ThreadOperand<{}, {}, {}>",
      window_.first.element_bytes() == 4 ? "f32"
      : element_bytes_ == 2              ? "u16"
                                         : "u32",
      WARPTUNE_CONFIG_SOURCE(ThreadLoad, load, rows, rows_are_outer, lanes_along_rows, words, is_walk_even),
      parts_.value_or(""));
}

}  // namespace warptune::kernels
