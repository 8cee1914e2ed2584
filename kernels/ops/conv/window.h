// The host's side of a WindowView.
#pragma once

#include "kernels/ops/conv/arguments.h"
#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

struct Window {
  Matrix first;  ///< Only its address and element type are used.
  int64_t batch_stride = 0;
  PerDigit outer = {1, 1, 1, 1}, inner = {1, 1, 1, 1};
  PerDigit outer_steps = {}, inner_steps = {};
  std::array<gpu::WindowBound, 3> bounds = {{{0, 0, 0, 1}, {0, 0, 0, 1}, {0, 0, 0, 1}}};
  std::optional<RowTable> table;
  int first_tap_digit = 1;  ///< The digit of `inner` that is the tap along the width. The other axes' follow it.

  /// Makes the channel the coarsest digit of `inner`, instead of the finest. Only a loader that uses
  /// index_parts() takes such a view of a padded tensor.
  void put_taps_first();

  /// Whether a window can reach outside the tensor along this axis, or along any.
  [[nodiscard]] bool is_padded(int axis) const;
  [[nodiscard]] bool is_padded() const { return is_padded(0) || is_padded(1) || is_padded(2); }

  /// The device code's IndexParts type for this window. There is none if it gathers, if its offsets do not fit in 31
  /// bits, or if the taps of its padded axes do not fit in the bits of one word.
  [[nodiscard]] std::optional<std::string> index_parts() const;

  /// The cache lines that 32 neighbouring values of the outer or the inner index touch.
  [[nodiscard]] int64_t cache_lines_along(bool is_outer) const;

  /// Matrices of the outer index by the inner one, if each is evenly spaced and there is no padding.
  [[nodiscard]] std::optional<Matrix> as_matrix(int64_t batch) const;

  /// A matrix whose rows are the channels of single pixels. Its row stride is the greatest common divisor of all the
  /// other strides, so it tells how those rows are aligned.
  [[nodiscard]] Matrix runs() const;
};

/// The same correlation with a window's terms in the order of the input's memory, so that neighbours share cache lines.
Correlation in_memory_order(Correlation correlation);

/// The input as a matrix of pixels by one group's channels and taps. Each group is a batch.
Window input_window(const Correlation& correlation);

/// The filter as a matrix of one group's outputs by its inputs and taps.
Window filter_window(const Correlation& correlation);

/// The images as a matrix of pixels by `channels` channels, with no filter applied.
Window plain_window(const Images& images, int64_t channels);

void bind_window(KernelStepBase& step, gpu::WindowView& view, const Window& window);

}  // namespace warptune::kernels
