#include "kernels/ops/conv/any/operand.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "kernels/mainloop/config_source.h"
#include "kernels/mainloop/sm90/tensor_maps.h"
#include "kernels/ops/conv/any/config.h"
#include "kernels/ops/conv/unfold/unfold.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kCacheLineBytes = 128;
constexpr int kMostCheckedTaps = 31;

/// The cache lines that 32 neighbouring values of an index touch. An index that is shorter leaves lanes idle.
int64_t lines_touched(const PerDigit& extents, const PerDigit& steps, int64_t element_bytes) {
  const int64_t lanes = std::clamp<int64_t>(count_of(extents), 1, 32);
  const gpu::Nest nest = nest_of(extents);
  std::set<int64_t> lines;
  for (gpu::u32 lane = 0; lane < lanes; ++lane) {
    const gpu::Digits digits = nest.split(lane);
    const int64_t offset = std::inner_product(steps.begin(), steps.end(), digits.of, int64_t{0});
    lines.insert(offset * element_bytes / kCacheLineBytes);
  }
  return std::ssize(lines);
}

/// Makes an evenly spaced index one digit. Returns whether it is one.
bool flatten(PerDigit& extents, PerDigit& steps) {
  const std::optional<int64_t> stride = flat_stride(extents, steps);
  if (!stride) return false;
  extents = {count_of(extents), 1, 1, 1};
  steps = {*stride};
  return true;
}

double span_of(const PerDigit& extents, const PerDigit& steps) {
  return std::transform_reduce(extents.begin(), extents.end(), steps.begin(), 0.0, std::plus(),
                               [](double extent, double step) { return (extent - 1) * std::abs(step); });
}

}  // namespace

AnyOperand::AnyOperand(Window window, bool rows_are_outer)
    : window_(std::move(window)), rows_are_outer_(rows_are_outer) {
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t taps = std::min<int64_t>(window_.inner.at(window_.first_tap_digit + axis), kMostCheckedTaps + 1);
    checked_taps_.at(axis) = window_.is_padded(axis) ? static_cast<int>(taps) : 0;
  }
  const int64_t bytes = window_.first.element_bytes();
  const int64_t outer_lines = lines_touched(window_.outer, window_.outer_steps, bytes),
                inner_lines = lines_touched(window_.inner, window_.inner_steps, bytes);
  lanes_along_rows_ = rows_are_outer ? outer_lines <= inner_lines : inner_lines <= outer_lines;
  lines_ = std::min(outer_lines, inner_lines);
  if (window_.is_padded()) return;
  const bool is_outer_even = flatten(window_.outer, window_.outer_steps),
             is_inner_even = flatten(window_.inner, window_.inner_steps);
  is_walk_even_ = lanes_along_outer() ? is_inner_even : is_outer_even;
  is_paired_ = bytes == 2 && !lanes_along_rows_ && try_pairing();
}

/// Two neighbours along K are loaded as one word, if all such pairs are aligned.
bool AnyOperand::try_pairing() {
  Window pairs = window_;
  int64_t& extent = (rows_are_outer_ ? pairs.inner : pairs.outer)[0];
  int64_t& step = (rows_are_outer_ ? pairs.inner_steps : pairs.outer_steps)[0];
  if (step != 1) return false;
  step = 2;
  bool is_aligned = pairs.first.offset % 2 == 0;
  const auto halve = [&](int64_t& value) {
    is_aligned &= value % 2 == 0;
    value /= 2;
  };
  halve(extent);
  halve(pairs.batch_stride);
  std::ranges::for_each(pairs.outer_steps, halve);
  std::ranges::for_each(pairs.inner_steps, halve);
  if (is_aligned) window_ = pairs;
  return is_aligned;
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

bool AnyOperand::fits() const {
  return loaded_.map || (checked_count() <= kMostCheckedTaps && span_of(window_.outer, window_.outer_steps) < 0x1p31 &&
                         span_of(window_.inner, window_.inner_steps) < 0x1p31);
}

int64_t AnyOperand::row_cost() const {
  if (loaded_.map) return 0;
  const int64_t loads = window_.first.element_bytes() == 2 && !is_paired_ ? 2 : 1;
  const int64_t shuffles = is_walk_even_ ? 0 : checked_count() > 0 ? 2 : 1;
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
                             .is_walk_even = is_walk_even_,
                             .first_tap_digit = window_.first_tap_digit,
                             .checked_q = checked_taps_[0],
                             .checked_p = checked_taps_[1],
                             .checked_z = checked_taps_[2]};
  return fmt::format("ThreadOperand<{}, {}>",
                     is_paired_                           ? "u32"
                     : window_.first.element_bytes() == 2 ? "u16"
                                                          : "f32",
                     WARPTUNE_CONFIG_SOURCE(ThreadLoad, load, rows, rows_are_outer, lanes_along_rows, is_walk_even,
                                            first_tap_digit, checked_q, checked_p, checked_z));
}

}  // namespace warptune::kernels
