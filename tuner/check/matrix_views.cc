#include "tuner/check/matrix_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/base/fail.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

/// Appends a loop, or joins it to the one before it where the two step through memory as one.
void append_loop(reference::LoopGroup& group, reference::StridedLoop loop) {
  if (loop.extent <= 1) return;
  if (group.count > 0) {
    reference::StridedLoop& last = group.loops[group.count - 1];
    if (last.window == loop.window && last.step * last.extent == loop.step) {
      last.extent *= loop.extent;
      return;
    }
  }
  group.loops[group.count++] = loop;
}

void refuse_indices(const TensorAccess& access, const Loops& loops, std::string_view group) {
  for (const Subscript& subscript : access.axes) {
    for (const auto& [index, factor] : subscript.terms) {
      if (std::ranges::count(loops, index, &Loop::index) == 0) continue;
      fail(Code::kInternal,
           "in the reference, {} may not use the index {} of `{}`; an index of both factors and the output belongs in "
           "`batch`",
           access.tensor, index, group);
    }
  }
}

}  // namespace

MatrixViews::MatrixViews(const v1::Problem& problem, LoopNest nest) : problem_(problem), nest_(std::move(nest)) {
  if (factor_count() > 0) refuse_indices(nest_.factors[0], nest_.columns, "columns");
  if (factor_count() > 1) refuse_indices(nest_.factors[1], nest_.rows, "rows");
  refuse_indices(nest_.output, nest_.reduction, "reduction");
}

bool MatrixViews::repeats_terms() const {
  const auto moves = [&](const TensorAccess& access, char index) {
    const v1::Tensor tensor = as_addressed(problem_, access.tensor);
    for (int axis = 0; const Subscript& subscript : access.axes) {
      if (tensor.strides(axis++) != 0 &&
          std::ranges::count(subscript.terms, index, &std::pair<char, int64_t>::first) > 0)
        return true;
    }
    return false;
  };
  return std::ranges::any_of(nest_.reduction, [&](const Loop& loop) {
    return loop.extent > 1 &&
           std::ranges::none_of(nest_.factors, [&](const TensorAccess& factor) { return moves(factor, loop.index); });
  });
}

reference::Matrices MatrixViews::left(std::span<void* const> tensors) const {
  return view(tensors, nest_.factors.at(0), nest_.rows, nest_.reduction);
}

reference::Matrices MatrixViews::right(std::span<void* const> tensors, const double* one) const {
  if (factor_count() == 1) return {.data = one, .type = reference::Type::kF64};
  return view(tensors, nest_.factors.at(1), nest_.columns, nest_.reduction);
}

std::vector<reference::Matrices> MatrixViews::right_addends(std::span<void* const> tensors) const {
  std::vector<reference::Matrices> addends(nest_.right_addends.size());
  std::ranges::transform(nest_.right_addends, addends.begin(), [&](const TensorAccess& addend) {
    return view(tensors, addend, nest_.columns, nest_.reduction);
  });
  return addends;
}

reference::Matrices MatrixViews::output(std::span<void* const> tensors) const {
  return view(tensors, nest_.output, nest_.rows, nest_.columns);
}

reference::Matrices MatrixViews::operand(std::span<void* const> tensors, const v1::Expr::Element& read) const {
  const std::vector<std::string> all = coordinates_of(problem_);
  TensorAccess access{read.tensor()};
  for (const std::string& each : read.coordinates())
    access.axes.push_back(nest_.output.axes[std::ranges::find(all, each) - all.begin()]);
  return view(tensors, access, nest_.rows, nest_.columns);
}

reference::Matrices MatrixViews::coordinate(int axis) const {
  v1::Tensor line;
  line.add_strides(1);
  return layout_of(line, {nest_.output.axes[axis]}, nest_.rows, nest_.columns);
}

std::string MatrixViews::element_at(reference::MatrixIndex at) const {
  std::vector<int64_t> coordinates(nest_.output.axes.size());
  for (int axis = 0; int64_t& value : coordinates) value = coordinate(axis++).offset_of(at);
  return fmt::format("{}[{}]", nest_.output.tensor, fmt::join(coordinates, ","));
}

reference::Matrices MatrixViews::view(std::span<void* const> tensors, const TensorAccess& access, const Loops& rows,
                                      const Loops& columns) const {
  const int own = tensor_index(problem_, access.tensor);
  const std::optional<int> index = index_of_table(problem_, access.tensor);
  reference::Matrices matrices =
      layout_of(as_addressed(problem_, access.tensor), access.axes, rows, columns, index.has_value());
  matrices.data = tensors[own];
  if (index) {
    matrices.table = {static_cast<const int*>(tensors[*index]), dtype_bytes(problem_.tensors(*index).dtype()) / 4,
                      problem_.tensors(own).shape(0), problem_.tensors(own).strides(0)};
  }
  return matrices;
}

reference::Matrices MatrixViews::layout_of(const v1::Tensor& tensor, const std::vector<Subscript>& axes,
                                           const Loops& rows, const Loops& columns, bool is_table) const {
  reference::Matrices matrices{.type = static_cast<reference::Type>(tensor.dtype())};
  std::map<char, reference::StridedLoop> by_index;
  for (int axis = 0; const Subscript& subscript : axes) {
    const int64_t stride = tensor.strides(axis);
    if (subscript.is_window)
      matrices.windows[matrices.window_count++] = {subscript.start, subscript.divisor, tensor.shape(axis), stride};
    const int otherwise = is_table && &subscript == &axes.back() ? reference::kAlongRow : 0;
    for (const auto& [index, factor] : subscript.terms) {
      by_index[index].window = subscript.is_window ? matrices.window_count : otherwise;
      by_index[index].step += subscript.is_window ? factor : factor * stride;
    }
    ++axis;
  }
  const auto group_of = [&](const Loops& loops) {
    reference::LoopGroup group{};
    for (const auto& [index, extent] : loops)
      append_loop(group, {extent, by_index[index].window, by_index[index].step});
    return group;
  };
  matrices.batch = group_of(nest_.batch);
  matrices.row = group_of(rows);
  matrices.column = group_of(columns);
  return matrices;
}

}  // namespace warptune::tuner
