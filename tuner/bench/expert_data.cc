#include "tuner/bench/expert_data.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

#include "core/problem/dtype.h"
#include "core/problem/experts/experts.h"
#include "core/problem/layout.h"
#include "tuner/bench/tensor_set.h"

namespace warptune::tuner {
namespace {

/// The expert of each row, sorted. Those that name none come last, as `experts`.
std::vector<int64_t> sorted_experts(int64_t rows, int64_t experts, int64_t crowd, uint64_t seed) {
  std::vector<int64_t> sorted;
  if (seed == 0) {
    for (int64_t expert = 0; const int64_t size : tuned_group_sizes(rows, experts))
      sorted.insert(sorted.end(), size, expert++);
    return sorted;
  }
  std::mt19937_64 random(seed);
  const auto any_below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
  // Half of the experts at most have rows, or in one of four fresh seeds a single one. The first and last are likely.
  std::vector<int64_t> used(seed > 1 && any_below(4) == 0 ? 1 : (experts + 1) / 2);
  for (int64_t& expert : used) expert = std::clamp<int64_t>(any_below(2 * experts) - experts / 2, 0, experts - 1);
  std::ranges::generate(used.begin() + std::ssize(used) / 8, used.end(), [&] { return any_below(experts); });
  sorted.assign(crowd, used.front());
  while (std::ssize(sorted) < rows) sorted.push_back(any_below(8) == 0 ? experts : used[any_below(std::ssize(used))]);
  std::ranges::sort(sorted);
  return sorted;
}

/// A run of sorted entries goes to distinct tokens, until it is longer than there are tokens.
std::vector<int64_t> routes_of(const std::vector<int64_t>& sorted, const v1::Problem& problem, uint64_t seed) {
  const v1::Moe& moe = problem.moe();
  const bool is_wide = operand_of(problem, OperandRole::kRoutes).dtype() == v1::DATA_TYPE_I64;
  const std::array<int64_t, 3> absent = {moe.experts(), -1, int64_t{1} << (is_wide ? 32 : 30)};
  std::vector<int64_t> tokens(moe.tokens()), routes(sorted.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::ranges::shuffle(tokens, std::mt19937_64(seed));
  for (int64_t row = 0; const int64_t expert : sorted) {
    routes[tokens[row % moe.tokens()] * moe.top() + row / moe.tokens()] =
        expert < moe.experts() ? expert : absent.at(row % absent.size());
    ++row;
  }
  return routes;
}

/// Calls visit(byte offset) for each element of a vector or a matrix, row by row.
template <class Visit>
void for_each_place(const v1::Tensor& tensor, Visit visit) {
  const bool is_matrix = tensor.shape_size() == 2;
  for (int64_t row = 0; row < tensor.shape(0); ++row) {
    for (int64_t column = 0; column < (is_matrix ? tensor.shape(1) : 1); ++column)
      visit((row * tensor.strides(0) + (is_matrix ? column * tensor.strides(1) : 0)) * dtype_bytes(tensor.dtype()));
  }
}

/// Poisons `count` values of the tensor's index along `axis`, from `first` on, unless others share their memory.
void poison_part(GpuContext& gpu, v1::Tensor tensor, void* data, int axis, int64_t first, int64_t count) {
  if (count == 0 || distinct_element_count(tensor) < element_count(tensor)) return;
  tensor.set_shape(axis, count);
  if (is_integer(tensor.dtype())) tensor.set_dtype(v1::DATA_TYPE_F32);  // Packed words then have NaN for scales.
  fill_tensor(gpu, tensor,
              {.data = static_cast<char*>(data) + first * tensor.strides(axis) * dtype_bytes(tensor.dtype())});
}

}  // namespace

ExpertData::ExpertData(const v1::Problem& problem, uint64_t seed) {
  const v1::Moe& moe = problem.moe();
  const v1::Grouped& grouped = problem.grouped();
  const int64_t experts = problem.has_moe() ? moe.experts() : grouped.experts();
  const int64_t rows = problem.has_moe() ? moe.tokens() * moe.top() : grouped.along_k() ? grouped.k() : grouped.m();
  const int64_t crowd = moe.top() > 1 ? moe.tokens() + moe.tokens() / 8 : rows / 3;
  const std::vector<int64_t> sorted = sorted_experts(rows, experts, crowd, seed);
  sizes.resize(experts);
  for (const int64_t expert : sorted) {
    if (expert < experts) ++sizes[expert];
  }
  if (problem.has_moe()) {
    indices = routes_of(sorted, problem, seed);
  } else {
    std::partial_sum(sizes.begin(), sizes.end(), std::back_inserter(indices));
  }
}

int terms_log2(int64_t inputs) { return -static_cast<int>(std::bit_width(static_cast<uint64_t>(inputs))) / 2; }

void upload_indices(GpuContext& gpu, const v1::Tensor& tensor, void* data, std::span<const int64_t> values) {
  std::vector<unsigned char> image(span_bytes(tensor), reference::poison_byte(reference::Type::kI32));
  auto value = values.begin();
  for_each_place(tensor, [&](int64_t place) { std::memcpy(&image[place], &*value++, dtype_bytes(tensor.dtype())); });
  gpu.upload(data, image.data(), image.size());
}

std::vector<int64_t> download_indices(GpuContext& gpu, const v1::Tensor& tensor, const void* data) {
  std::string image(span_bytes(tensor), '\0');
  gpu.download(image.data(), data, image.size());
  std::vector<int64_t> values;
  for_each_place(tensor, [&](int64_t place) {
    int32_t narrow = 0;
    std::memcpy(&narrow, &image[place], sizeof narrow);
    values.push_back(narrow);
    if (tensor.dtype() == v1::DATA_TYPE_I64) std::memcpy(&values.back(), &image[place], sizeof(int64_t));
  });
  return values;
}

std::vector<int64_t> download_group_sizes(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors) {
  const int ends = find_operand(problem, OperandRole::kGroupEnds).value();
  std::vector<int64_t> sizes = download_indices(gpu, problem.tensors(ends), tensors[ends]);
  std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
  return sizes;
}

void fill_experts(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors, uint64_t seed) {
  const ExpertData data(problem, seed);
  const int index = find_operand(problem, problem.has_moe() ? OperandRole::kRoutes : OperandRole::kGroupEnds).value();
  upload_indices(gpu, problem.tensors(index), tensors[index], data.indices);
  if (problem.grouped().along_k()) {
    const int64_t end = data.indices.back();
    for (const int factor : {0, 1})
      poison_part(gpu, problem.tensors(factor), tensors[factor], 1 - factor, end, problem.grouped().k() - end);
    return;
  }
  for (auto run = data.sizes.begin(); run != data.sizes.end();) {
    const auto first = std::find(run, data.sizes.end(), 0);
    run = std::find_if(first, data.sizes.end(), [](int64_t size) { return size > 0; });
    for (const int weights : right_operands_of(problem))
      poison_part(gpu, problem.tensors(weights), tensors[weights], 0, first - data.sizes.begin(), run - first);
  }
}

}  // namespace warptune::tuner
