#include "kernels/ops/contract/groups.h"

#include <algorithm>

#include "core/problem/contract/contract.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "core/problem/problem.h"

namespace warptune::kernels {
namespace {

/// A side of a product that is a multiple of this, or eight times as long, wastes little of its tiles.
constexpr int64_t kWholeTile = 128;
constexpr int64_t kMemorySectorBytes = 32;

bool is_among(const Mode* mode, const Modes& group) {
  return mode != nullptr && std::ranges::count(group, mode->letters, &Mode::letters) > 0;
}

/// Moves the modes that a side cannot walk to the batches. Unless it is `greedy`, also those that it need not.
void cut_side(Modes& side, size_t operand, bool needs_one_stride, bool greedy, Modes& batch) {
  size_t kept = std::min<size_t>(side.size(), 1);
  for (int64_t count = 1; kept < std::min<size_t>(side.size(), gpu::kDigits); ++kept) {
    count *= side[kept - 1].extent;
    const auto is_flat = [&](size_t tensor) { return side[kept].strides[tensor] == side[0].strides[tensor] * count; };
    const bool is_long_enough = !greedy && (count % kWholeTile == 0 || count >= 8 * kWholeTile);
    if (needs_one_stride && !is_flat(operand)) break;
    if (is_long_enough && !(is_flat(operand) && is_flat(kOutputTensor))) break;
  }
  batch.insert(batch.end(), side.begin() + static_cast<ptrdiff_t>(kept), side.end());
  side.resize(kept);
}

Groups cut_groups(const v1::Problem& problem, bool needs_one_stride) {
  const auto cut = [&](bool greedy) {
    Groups groups(problem);
    cut_side(groups.rows, groups.left, needs_one_stride, greedy, groups.batch);
    cut_side(groups.columns, groups.right, needs_one_stride, greedy, groups.batch);
    sort_by_stride(groups.batch, kOutputTensor);
    groups.batch = merged(groups.batch);
    return groups;
  };
  const Groups plain = cut(false);
  return plain.batch.size() <= gpu::kDigits ? plain : cut(true);
}

Indexing indexing_of(const v1::Problem& problem, const Groups& groups) {
  Indexing indexing{.batch = count_of(groups.batch)};
  // A letter of extent 1, or one that is merged into a finer one, adds nothing to any address.
  for (const std::string& name : coordinates_of(problem)) indexing.coordinates.push_back({.name = name, .step = 0});
  const auto place = [&](const Modes& modes, PerDigit& extents, const auto& describe) {
    for (int digit = 0; digit < std::min<int>(std::ssize(modes), gpu::kDigits); ++digit) {
      extents.at(digit) = modes[digit].extent;
      describe(*std::ranges::find(indexing.coordinates, modes[digit].letters.substr(0, 1), &Coordinate::name), digit);
    }
  };
  place(groups.batch, indexing.batches, [](Coordinate& each, int digit) { each.batch_digit = digit; });
  place(groups.rows, indexing.rows, [](Coordinate& each, int digit) { each = {each.name, true, digit}; });
  place(groups.columns, indexing.columns, [](Coordinate& each, int digit) { each = {each.name, false, digit}; });
  return indexing;
}

/// How many bytes pass for each that is needed, if the tensor is walked along one of these two groups.
int64_t amplification(const v1::Problem& problem, size_t tensor, const Modes& one, const Modes& other) {
  const int64_t bytes = dtype_bytes(problem.tensors(static_cast<int>(tensor)).dtype());
  int64_t run = 1;
  for (const Modes& group : {seen_by(one, tensor), seen_by(other, tensor)}) {
    if (!group.empty() && group[0].strides[0] == 1) run = std::max(run, group[0].extent);
  }
  return std::max<int64_t>(1, kMemorySectorBytes / (run * bytes));
}

}  // namespace

Groups::Groups(const v1::Problem& problem) {
  const auto [a, b, d] = letters_of(problem.contract());
  const Modes every = modes_of(problem);
  for (const Mode& mode : every) {
    const auto in = [&](const std::string& letters) { return letters.find(mode.letters) != std::string::npos; };
    (!in(d) ? depth : in(a) && in(b) ? batch : in(a) ? rows : columns).push_back(mode);
  }
  const Mode* output_finest = finest_of(every, kOutputTensor);
  if (is_among(output_finest, rows)) {
    std::swap(left, right);
    std::swap(rows, columns);
  }
  const auto walks_depth = [&](size_t operand) {
    const int64_t size = distinct_element_count(problem.tensors(static_cast<int>(operand)));
    return std::pair(is_among(finest_of(every, operand), depth), size);
  };
  sort_by_stride(depth, walks_depth(1) > walks_depth(0) ? 1 : 0);
  // Only an operand that has a mode can be contiguous along it.
  std::ranges::stable_partition(depth, [](const Mode& mode) { return mode.strides[0] != 0 && mode.strides[1] != 0; });
  sort_by_stride(rows, left);
  sort_by_stride(columns, is_among(output_finest, columns) ? kOutputTensor : right);
  sort_by_stride(batch, kOutputTensor);
  for (Modes* group : {&batch, &rows, &columns, &depth}) *group = merged(*group);
}

ModeProduct::ModeProduct(const v1::Problem& problem, bool needs_one_stride)
    : groups(cut_groups(problem, needs_one_stride)),
      fits(groups.batch.size() <= gpu::kDigits || is_empty(problem)),
      product(problem, indexing_of(problem, groups), static_cast<int>(groups.left), static_cast<int>(groups.right),
              count_of(groups.depth)) {}

void ModeProduct::correct_facts(const v1::Problem& problem, Values& facts) const {
  const auto bytes_of = [&](size_t tensor) {
    const v1::Tensor& stored = problem.tensors(static_cast<int>(tensor));
    return distinct_element_count(stored) * dtype_bytes(stored.dtype());
  };
  facts["a_total_bytes"] = bytes_of(groups.left);
  facts["b_total_bytes"] = bytes_of(groups.right);
  facts["batches_fit"] = fits;
  for (const size_t operand : {groups.left, groups.right})
    facts["traffic_bytes"] +=
        bytes_of(operand) * (amplification(problem, operand, groups.own_of(operand), groups.depth) - 1);
  facts["traffic_bytes"] += bytes_of(kOutputTensor) * (amplification(problem, kOutputTensor, groups.columns, {}) - 1);
}

std::optional<Product> as_plain_product(const v1::Problem& contraction) {
  auto [groups, fits, product] = ModeProduct(contraction, true);
  if (!fits) return std::nullopt;
  bool is_plain = true;
  for (const auto& [operand, matrix] :
       {std::pair(groups.left, &product.left), std::pair(groups.right, &product.right)}) {
    const auto stride_along = [&, tensor = operand](const Modes& group) {
      const Modes seen = seen_by(group, tensor);
      is_plain &= seen.size() <= 1;
      return seen.empty() ? 0 : seen[0].strides[0];
    };
    matrix->batch_stride = stride_along(groups.batch);
    matrix->row_stride = stride_along(groups.own_of(operand));
    matrix->column_stride = stride_along(groups.depth);
  }
  const auto is_nested = [](const Matrix& matrix) {
    return matrix.row_steps || matrix.column_steps || matrix.batch_steps;
  };
  if (!is_plain || is_nested(product.output) || std::ranges::any_of(product.operands, is_nested)) return std::nullopt;
  return product;
}

}  // namespace warptune::kernels
