#include "tuner/check/mixture.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/problem/experts/experts.h"
#include "tuner/bench/expert_data.h"
#include "tuner/check/grouped_sums.h"
#include "tuner/check/reference.h"

namespace warptune::tuner {
namespace {

DeviceBuffer uploaded(GpuContext& gpu, const std::vector<int32_t>& values) {
  DeviceBuffer buffer(std::max<int64_t>(std::ssize(values), 1) * int64_t{sizeof(int32_t)});
  gpu.upload(buffer.data(), values.data(), values.size() * sizeof(int32_t));
  return buffer;
}

/// The product for the first so many rows only.
Subproblem with_rows(Subproblem product, int64_t rows) {
  v1::Problem& problem = product.problem;
  problem.mutable_grouped()->set_m(rows);
  for (size_t index = 0; index < product.places.size(); ++index) {
    v1::Tensor& tensor = *problem.mutable_tensors(static_cast<int>(index));
    if (!product.places[index].tensor && tensor.name() != "ends") tensor.set_shape(0, rows);
  }
  return product;
}

/// The activations and the results have no memory: intervals stand for them.
std::vector<void*> tensors_of(const Subproblem& product, std::span<void* const> whole, void* ends, void* token_of_row) {
  std::vector<void*> tensors;
  for (const Subproblem::Place& place : product.places) {
    const OperandRole role = role_of(product.problem, static_cast<int>(tensors.size()));
    tensors.push_back(place.tensor                        ? whole[*place.tensor]
                      : role == OperandRole::kGroupEnds   ? ends
                      : role == OperandRole::kGatherIndex ? token_of_row
                                                          : nullptr);
  }
  return tensors;
}

}  // namespace

SortedRoutes::SortedRoutes(std::span<const int64_t> routes, int64_t top, int64_t experts,
                           const std::vector<bool>& is_wanted)
    : ends(experts), row_of_entry(routes.size(), -1) {
  std::vector<int32_t> entries;
  for (int32_t entry = 0; entry < std::ssize(routes); ++entry) {
    if (routes[entry] >= 0 && routes[entry] < experts && is_wanted[entry / top]) entries.push_back(entry);
  }
  std::ranges::stable_sort(entries, {}, [&](int32_t entry) { return routes[entry]; });
  for (const int32_t entry : entries) {
    ++ends[routes[entry]];
    row_of_entry[entry] = static_cast<int32_t>(token_of_row.size());
    token_of_row.push_back(static_cast<int32_t>(entry / top));
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
}

int64_t mixture_bytes(const v1::Problem& problem, int64_t tokens) {
  // Each element of both products has two sums, its bounds and its interval. Blocks at the edges are whole.
  constexpr int64_t kPerElement = 5 * sizeof(double);
  const v1::Moe& moe = problem.moe();
  return (tokens * moe.top() + reference::kBlock) * (moe.hidden() + moe.inner() + int64_t{2} * reference::kBlock) *
             kPerElement +
         moe.tokens() * (moe.hidden() + moe.top()) * int64_t{sizeof(float)};
}

DeviceBuffer mixture_bounds(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors,
                            const reference::Coverage& coverage, std::span<const reference::MatrixIndex> corners) {
  const v1::Moe& moe = problem.moe();
  std::vector<bool> is_wanted(moe.tokens());
  for (const reference::MatrixIndex& corner : corners)
    std::fill_n(is_wanted.begin() + corner.row, std::min<int64_t>(reference::kBlock, moe.tokens() - corner.row), true);
  const int routes = find_operand(problem, OperandRole::kRoutes).value();
  const SortedRoutes sorted(download_indices(gpu, problem.tensors(routes), tensors[routes]), moe.top(), moe.experts(),
                            is_wanted);
  const DeviceBuffer ends = uploaded(gpu, sorted.ends), token_of_row = uploaded(gpu, sorted.token_of_row);
  const DeviceBuffer row_of_entry = uploaded(gpu, sorted.row_of_entry);

  const Subproblem first = with_rows(gate_and_up_of(problem), std::ssize(sorted.token_of_row));
  const Subproblem second = with_rows(down_of(problem), std::ssize(sorted.token_of_row));
  Reference::Intervals results;
  if (!sorted.token_of_row.empty()) {
    const Reference gate_and_up(gpu, first.problem, false), down(gpu, second.problem, false);
    Reference::Intervals activations = gate_and_up.intervals_for(
        tensors_of(first, tensors, ends.data(), token_of_row.data()), reference::Pattern::kNormal, down.allowed_error(),
        std::exp2(terms_log2(moe.hidden())));
    results = down.intervals_after(activations, tensors_of(second, tensors, ends.data(), nullptr));
  }

  const auto blocks = std::ssize(corners);
  const int weights = find_operand(problem, OperandRole::kRouteWeights).value();
  DeviceBuffer bounds(blocks * coverage.block_rows * coverage.block_columns *
                      int64_t{sizeof(reference::Bounds<float>)});
  gpu.run("mixture_bounds", blocks,
          reference::MixtureBoundsArguments{
              coverage, matrices_of(problem.tensors(weights), tensors[weights]), moe.top(), row_of_entry.data<int>(),
              results.first.data<double>(), results.second.data<double>(), output_of(second.problem).strides(0),
              static_cast<reference::Type>(output_of(problem).dtype()), bounds.data<reference::Bounds<float>>()});
  WARPTUNE_CUDA(cuStreamSynchronize, gpu.stream());
  return bounds;
}

}  // namespace warptune::tuner
