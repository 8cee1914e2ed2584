#include "kernels/ops/conv/fill/fill.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "kernels/epilogue/formula.h"
#include "kernels/ops/conv/fill/arguments.h"

namespace warptune::kernels {
namespace {

constexpr std::string_view kFillHeader = "kernels/ops/conv/fill/kernel.cuh";

gpu::TapReach tap_reach(const WindowAxis& axis, int64_t size, Reach reach) {
  const auto u32 = [](int64_t value) { return static_cast<gpu::u32>(value); };
  return {.stride = gpu::Divisor::of(u32(axis.stride)),
          .pad = u32(-axis.lower % axis.stride),
          .taps = u32(std::min(axis.taps, axis.stride)),
          .dilation = u32(axis.dilation % axis.stride),
          .end = u32(reach == Reach::kWindows ? std::min(size, axis.pixels * axis.stride) : size)};
}

bool reaches_all(const gpu::TapReach& axis, int64_t size) {
  for (gpu::u32 pixel = 0; pixel < std::min<int64_t>(size, axis.stride.value); ++pixel) {
    if (!axis.has(pixel)) return false;
  }
  return axis.end == size;
}

}  // namespace

void fill_unreached(const v1::Problem& problem, const v1::Device& device, Reach reach, Plan& plan) {
  if (problem.conv().pass() != v1::Conv::PASS_DGRAD) return;
  KernelStep<gpu::FillArguments> step;
  Correlation whole = whole_correlation(problem);
  const PerDigit sizes = images_of(problem, 2).extents;
  bool is_needed = false;
  for (size_t digit = 0; WindowAxis & axis : whole.axes) {
    step.arguments.axes[digit] = tap_reach(axis, sizes.at(digit), reach);
    is_needed |= !reaches_all(step.arguments.axes[digit], sizes.at(digit));
    axis = {.pixels = sizes.at(digit++)};
  }
  if (!is_needed) return;

  const Product product = product_of(problem, whole, 1, true);
  const Matrix& x = product.output;
  const bool channels_last = x.has_contiguous_rows(), stores_vectors = x.has_pieces_of(16);
  const int64_t vector = stores_vectors ? 16 / x.element_bytes() : channels_last ? 1 : 4;
  const int64_t vectors = ceil_div(x.columns, vector);
  const auto lanes = static_cast<int64_t>(channels_last ? std::bit_floor(std::min<uint64_t>(vectors, 32)) : 1);
  const int64_t slabs = ceil_div(vectors, lanes * gpu::kFillVectorsPerThread);
  step.arguments.slabs = gpu::Divisor::of(static_cast<gpu::u32>(slabs));
  bind_epilogue(step, step.arguments.epilogue, problem, product);
  step.set_geometry(slabs * ceil_div(x.rows, gpu::kFillThreads / lanes), gpu::kFillThreads);
  step.step().set_dependent_launch(device.architecture() >= 90);

  // Where neighbouring pixels share sectors, it is faster to write them all than to leave gaps.
  const bool skips_reached = channels_last || !problem.inplace().empty();
  const std::string config =
      fmt::format(R"(
  using Acc = {};
  static constexpr int kLanes = {}, kVector = {};
  static constexpr bool kStoresVectors = {}, kSkipsReached = {};)",
                  is_integer(product.left.dtype) ? "i32" : "f32", lanes, vector, stores_vectors, skips_reached);
  finish_step(step, problem, product, {kFillHeader, "fill_unreached", "FillArguments", config, gpu::kFillThreads},
              device.architecture(), plan);
}

}  // namespace warptune::kernels
