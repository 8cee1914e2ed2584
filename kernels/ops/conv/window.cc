#include "kernels/ops/conv/window.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

namespace warptune::kernels {
namespace {

constexpr int64_t kCacheLineBytes = 128;
constexpr int64_t kMostCheckedTaps = 31;

double span_of(const PerDigit& extents, const PerDigit& steps) {
  return std::transform_reduce(extents.begin(), extents.end(), steps.begin(), 0.0, std::plus(),
                               [](double extent, double step) { return (extent - 1) * std::abs(step); });
}

void advance(Window& window, int64_t elements) {
  if (window.table) return window.table->advance(elements);
  window.first.advance(elements);
}

}  // namespace

void Window::put_taps_first() {
  std::ranges::rotate(inner, inner.begin() + 1);
  std::ranges::rotate(inner_steps, inner_steps.begin() + 1);
  first_tap_digit = 0;
}

bool Window::is_padded(int axis) const {
  const gpu::WindowBound& bound = bounds.at(axis);
  const int64_t lower = static_cast<gpu::i32>(bound.lower);
  const int64_t last =
      lower + (outer.at(axis) - 1) * bound.stride + (inner.at(first_tap_digit + axis) - 1) * bound.dilation;
  return lower < 0 || last >= bound.size;
}

std::optional<std::string> Window::index_parts() const {
  std::array<int64_t, 3> checked{};
  for (int axis = 0; axis < 3; ++axis) checked.at(axis) = is_padded(axis) ? inner.at(first_tap_digit + axis) : 0;
  if (table || checked[0] + checked[1] + checked[2] > kMostCheckedTaps || span_of(outer, outer_steps) >= 0x1p31 ||
      span_of(inner, inner_steps) >= 0x1p31) {
    return std::nullopt;
  }
  return fmt::format("IndexParts<{}, {}>", is_padded() ? first_tap_digit : 1, fmt::join(checked, ", "));
}

int64_t Window::cache_lines_along(bool is_outer) const {
  const PerDigit &extents = is_outer ? outer : inner, &steps = is_outer ? outer_steps : inner_steps;
  const int64_t lanes = std::clamp<int64_t>(count_of(extents), 1, 32);
  const gpu::Nest nest = nest_of(extents);
  std::set<int64_t> lines;
  for (gpu::u32 lane = 0; lane < lanes; ++lane) {
    const gpu::Digits digits = nest.split(lane);
    const int64_t offset = std::inner_product(steps.begin(), steps.end(), digits.of, int64_t{0});
    lines.insert(offset * first.element_bytes() / kCacheLineBytes);
  }
  return std::ssize(lines);
}

std::optional<Matrix> Window::as_matrix(int64_t batch) const {
  const std::optional<int64_t> row_stride = flat_stride(outer, outer_steps),
                               column_stride = flat_stride(inner, inner_steps);
  if (table || is_padded() || row_stride.value_or(-1) < 0 || column_stride.value_or(-1) < 0) return std::nullopt;
  Matrix matrix = first;
  matrix.batch = batch;
  matrix.batch_stride = batch > 1 ? batch_stride : 0;
  matrix.rows = count_of(outer);
  matrix.row_stride = row_stride.value_or(0);
  matrix.columns = count_of(inner);
  matrix.column_stride = column_stride.value_or(0);
  return matrix;
}

Matrix Window::runs() const {
  Matrix runs = first;
  runs.columns = inner[0];
  runs.column_stride = inner_steps[0];
  runs.row_stride = table ? std::gcd(batch_stride, table->row_stride) : batch_stride;
  for (size_t digit = 0; digit < outer.size() && !table; ++digit) {
    if (outer.at(digit) > 1) runs.row_stride = std::gcd(runs.row_stride, outer_steps.at(digit));
    if (inner.at(digit) > 1 && digit > 0) runs.row_stride = std::gcd(runs.row_stride, inner_steps.at(digit));
  }
  return runs;
}

Correlation in_memory_order(Correlation correlation) {
  const Images& input = correlation.input;
  correlation.taps_first = input.channel_stride > input.strides[0] && input.extents[0] > 1;
  return correlation;
}

Window plain_window(const Images& images, int64_t channels) {
  return {.first = images.first,
          .batch_stride = channels < images.channels ? channels * images.channel_stride : 0,
          .outer = images.extents,
          .inner = {channels, 1, 1, 1},
          .outer_steps = images.strides,
          .inner_steps = {images.channel_stride},
          .table = images.table};
}

Window input_window(const Correlation& correlation) {
  const Images& input = correlation.input;
  Window window = plain_window(input, correlation.inputs);
  window.outer = correlation.pixels();
  advance(window, correlation.first_image * input.strides[3]);
  for (size_t digit = 0; const WindowAxis& axis : correlation.axes) {
    const int64_t stride = input.strides.at(digit);
    advance(window, axis.lower * stride);
    window.outer_steps.at(digit) = axis.stride * stride;
    window.inner.at(digit + 1) = axis.taps;
    window.inner_steps.at(digit + 1) = axis.dilation * stride;
    window.bounds.at(digit) = {static_cast<gpu::u32>(axis.lower), static_cast<gpu::u32>(axis.stride),
                               static_cast<gpu::u32>(axis.dilation), static_cast<gpu::u32>(input.extents.at(digit))};
    ++digit;
  }
  if (correlation.taps_first) window.put_taps_first();
  return window;
}

Window filter_window(const Correlation& correlation) {
  const Images& w = correlation.other;
  const bool transposed = correlation.pass == v1::Conv::PASS_DGRAD;
  Window window{.first = w.first,
                .batch_stride = correlation.groups > 1 ? w.extents[3] / correlation.groups * w.strides[3] : 0,
                .outer = {1, 1, 1, correlation.outputs},
                .inner = {correlation.inputs},
                .outer_steps = {0, 0, 0, transposed ? w.channel_stride : w.strides[3]},
                .inner_steps = {transposed ? w.strides[3] : w.channel_stride}};
  for (size_t digit = 0; const WindowAxis& axis : correlation.axes) {
    advance(window, axis.first_tap * w.strides.at(digit));
    window.inner.at(digit + 1) = axis.taps;
    window.inner_steps.at(digit + 1) = axis.tap_step * w.strides.at(digit);
    ++digit;
  }
  if (correlation.taps_first) window.put_taps_first();
  return window;
}

void bind_window(KernelStepBase& step, gpu::WindowView& view, const Window& window) {
  step.bind(view.data, window.first.base);
  view.batch_stride = window.batch_stride;
  view.outer = nest_of(window.outer);
  view.inner = nest_of(window.inner);
  std::ranges::copy(window.outer_steps, view.outer_steps);
  std::ranges::copy(window.inner_steps, view.inner_steps);
  std::ranges::copy(window.bounds, view.bounds);
  bind_table(step, view.table, window.table);
}

}  // namespace warptune::kernels
