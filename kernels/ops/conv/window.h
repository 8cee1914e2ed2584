// The host's side of a WindowView.
#pragma once

#include "kernels/ops/conv/arguments.h"
#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

struct Window {
  Matrix first;  ///< Only its place and type count.
  int64_t batch_stride = 0;
  PerDigit outer = {1, 1, 1, 1}, inner = {1, 1, 1, 1};
  PerDigit outer_steps = {}, inner_steps = {};
  std::array<gpu::WindowBound, 3> bounds = {{{0, 0, 0, 1}, {0, 0, 0, 1}, {0, 0, 0, 1}}};
  std::optional<RowTable> table;

  /// The runs along the first inner digit, with what is known of their alignment.
  [[nodiscard]] Matrix runs() const;
};

/// Pixels by one group's channels and taps. Each group is a batch.
Window input_window(const Correlation& correlation);

/// One group's outputs by its inputs and taps.
Window filter_window(const Correlation& correlation);

/// Pixels by `channels` channels, as they are.
Window plain_window(const Images& images, int64_t channels);

void bind_window(KernelStepBase& step, gpu::WindowView& view, const Window& window);

}  // namespace warptune::kernels
