#include "kernels/ops/conv/correlation.h"

#include <algorithm>
#include <numeric>

#include "core/base/fail.h"
#include "core/problem/conv/conv.h"
#include "core/problem/problem.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kMostPhases = 4096;

/// The pixels phase, phase + stride, ... of x are reached by every so many taps, which see y at a stride of 1.
WindowAxis phase_of(const WindowAxis& forward, int64_t size, int64_t phase) {
  const int64_t common = std::gcd(forward.stride, forward.dilation), period = forward.stride / common;
  const auto position = [&](int64_t tap) { return phase - forward.lower - tap * forward.dilation; };
  WindowAxis axis{.pixels = ceil_div(size - phase, forward.stride), .taps = 0, .origin = phase, .step = forward.stride};
  for (int64_t last = forward.taps - 1; last >= std::max<int64_t>(0, forward.taps - period); --last) {
    if (position(last) % forward.stride != 0) continue;
    axis.taps = last / period + 1;
    axis.lower = position(last) / forward.stride;
    axis.dilation = forward.dilation / common;
    axis.first_tap = last;
    axis.tap_step = -period;
  }
  return axis;
}

std::vector<Correlation> phases_of(const Correlation& forward, const PerDigit& sizes) {
  std::vector<Correlation> phases = {forward};
  for (size_t digit = 0; digit < forward.axes.size(); ++digit) {
    const WindowAxis& axis = forward.axes.at(digit);
    const int64_t count = std::clamp<int64_t>(sizes.at(digit), 1, axis.stride);
    if (std::ssize(phases) * count > kMostPhases) {
      fail(Code::kFailedPrecondition, "a data gradient's strides may multiply to {} at most; use smaller ones",
           kMostPhases);
    }
    std::vector<Correlation> finer;
    for (int64_t phase = 0; phase < count; ++phase) {
      const WindowAxis of_phase = phase_of(axis, sizes.at(digit), phase);
      for (const Correlation& coarse : phases) finer.emplace_back(coarse).axes.at(digit) = of_phase;
    }
    phases = std::move(finer);
  }
  return phases;
}

}  // namespace

Images images_of(const v1::Problem& problem, int index) {
  const v1::Tensor tensor = as_addressed(problem, problem.tensors(index).name());
  const int last = tensor.shape_size() - 1;
  Images images{.first = matrix_at(problem, index),
                .channels = tensor.shape(last),
                .channel_stride = tensor.strides(last),
                .table = table_of(problem, tensor.name())};
  for (int axis = 0; axis < last; ++axis) {
    const int digit = axis == 0 ? 3 : last - 1 - axis;
    images.extents.at(digit) = tensor.shape(axis);
    images.strides.at(digit) = tensor.strides(axis);
  }
  return images;
}

double Images::bytes() const {
  double bytes = static_cast<double>(channels * first.element_bytes());
  for (const int64_t extent : extents) bytes *= static_cast<double>(extent);
  return bytes;
}

Correlation whole_correlation(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  Correlation forward{.pass = conv.pass(),
                      .input = images_of(problem, 0),
                      .other = images_of(problem, 1),
                      .rank = conv.size_size(),
                      .images = conv.n(),
                      .groups = conv.groups(),
                      .inputs = conv.c() / conv.groups(),
                      .outputs = conv.k() / conv.groups()};
  for (int axis = 0; axis < forward.rank; ++axis) {
    forward.axes.at(forward.rank - 1 - axis) = {output_extent(conv, axis), conv.filter(axis), -conv.pad(axis),
                                                conv.stride(axis), conv.dilation(axis)};
  }
  if (conv.pass() == v1::Conv::PASS_DGRAD) std::swap(forward.inputs, forward.outputs);
  return forward;
}

std::vector<Correlation> correlations_of(const v1::Problem& problem) {
  const Correlation whole = whole_correlation(problem);
  if (whole.pass != v1::Conv::PASS_DGRAD) return {whole};
  return phases_of(whole, images_of(problem, 2).extents);
}

const Correlation& largest_of(const std::vector<Correlation>& parts) {
  return *std::ranges::max_element(parts, {}, [](const Correlation& part) { return part.pixel_count() * part.taps(); });
}

Indexing indexing_of(const v1::Problem& problem, const Correlation& correlation, int64_t input_multiple,
                     bool side_by_side) {
  const std::vector<std::string> names = coordinates_of(problem);
  const int64_t outputs = correlation.outputs * (side_by_side ? correlation.groups : 1);
  const auto& [width, height, depth] = correlation.axes;
  const bool sums_pixels = correlation.is_weight_gradient();

  Indexing indexing{.batch = side_by_side ? 1 : correlation.groups};
  if (sums_pixels) {
    indexing.rows[0] = outputs;
    indexing.columns = {round_up(correlation.inputs, input_multiple), width.taps, height.taps, depth.taps};
    indexing.column_padding = indexing.columns[0] - correlation.inputs;
    if (correlation.taps_first) std::ranges::rotate(indexing.columns, indexing.columns.begin() + 1);
    indexing.coordinates = {{.name = names.front(), .batch_step = outputs},
                            {names.back(), false, correlation.taps_first ? 3 : 0}};
  } else {
    indexing.rows = correlation.pixels();
    indexing.columns[0] = outputs;
    indexing.coordinates = {{names.front(), true, 3, correlation.first_image},
                            {.name = names.back(), .of_rows = false, .batch_step = outputs}};
  }
  for (int digit = 0; digit < correlation.rank; ++digit) {
    const std::string& name = names[correlation.rank - digit];
    const WindowAxis& axis = correlation.axes.at(digit);
    indexing.coordinates.push_back(sums_pixels ? Coordinate{name, false, correlation.taps_first ? digit : digit + 1}
                                               : Coordinate{name, true, digit, axis.origin, axis.step});
  }
  return indexing;
}

Product product_of(const v1::Problem& problem, const Correlation& correlation, int64_t input_multiple,
                   bool side_by_side) {
  Indexing indexing = indexing_of(problem, correlation, input_multiple, side_by_side);
  return correlation.is_weight_gradient()
             ? Product(problem, std::move(indexing), 1, 0, correlation.pixel_count())
             : Product(problem, std::move(indexing), 0, 1, correlation.taps() * correlation.inputs);
}

bool stores_with_gaps(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  return conv.pass() == v1::Conv::PASS_DGRAD && *conv.stride().rbegin() > 1 && *conv.filter().rbegin() > 1 &&
         flops_of(problem) > 0 && images_of(problem, 2).channel_stride > 1;
}

void add_window_facts(const v1::Problem& problem, const Correlation& correlation, Values& facts) {
  const double flops = 2 * static_cast<double>(correlation.pixel_count() * correlation.taps()) *
                       static_cast<double>(correlation.groups * correlation.inputs * correlation.outputs);
  const double share = flops > 0 ? std::clamp(flops / flops_of(problem), 1e-4, 1.0) : 1;
  const auto part_of = [&](double bytes) { return static_cast<int64_t>(std::min(bytes * share, 1e17)); };
  facts["work_percent"] = std::lround(100 / share);
  // Measured: stores of half sectors take as long as six whole outputs.
  const double gap_bytes = stores_with_gaps(problem) ? 5 * images_of(problem, 2).bytes() : 0;
  facts["traffic_bytes"] = part_of(traffic_bytes_of(problem) + gap_bytes);
  facts[correlation.is_weight_gradient() ? "b_total_bytes" : "a_total_bytes"] = part_of(correlation.input.bytes());
  facts[correlation.is_weight_gradient() ? "a_total_bytes" : "b_total_bytes"] = part_of(correlation.other.bytes());
}

}  // namespace warptune::kernels
