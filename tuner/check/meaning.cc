#include "tuner/check/meaning.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/problem/contract/contract.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

int64_t combinations_of(const auto& indices) {
  int64_t count = 1;
  for (const auto& index : indices) count *= index.extent;
  return count;
}

/// Joins a digit to the one before it where the two step through memory as one.
void append_digit(reference::Run& run, reference::Digit digit) {
  if (digit.extent <= 1) return;
  if (run.count > 0) {
    reference::Digit& last = run.digits[run.count - 1];
    if (last.window == digit.window && last.step * last.extent == digit.step) {
      last.extent *= digit.extent;
      return;
    }
  }
  run.digits[run.count++] = digit;
}

}  // namespace

Meaning::Meaning(const v1::Problem& problem) : problem_(problem) {
  if (problem.has_gemm()) define_gemm();
  if (problem.has_conv()) define_conv();
  if (problem.has_contract()) define_contraction();
  if (problem.has_elementwise()) define_elementwise();
}

void Meaning::define_contraction() {
  const v1::Contract& contract = problem_.contract();
  const auto [a, b, d] = letters_of(contract);
  const auto access = [](const char* tensor, const std::string& letters) {
    Access access{tensor};
    for (const char name : letters) access.axes.push_back({{{name, 1}}});
    return access;
  };
  left_ = access("a", a);
  right_ = access("b", b);
  output_ = access("d", d);
  for (const char name : distinct_letters(contract)) {
    const auto in = [&](const std::string& letters) { return letters.find(name) != std::string::npos; };
    Indices& group = !in(d) ? depth_ : !in(b) ? rows_ : !in(a) ? columns_ : batch_;
    group.insert(group.begin(), {name, extent_of(contract, name)});
  }
}

void Meaning::define_elementwise() {
  depth_ = {{'+', 0}};
  output_.tensor = "out";
  for (int axis = problem_.elementwise().shape_size() - 1; axis >= 0; --axis) {
    const Index index{static_cast<char>('0' + axis), problem_.elementwise().shape(axis)};
    (combinations_of(columns_) < reference::kBlock ? columns_ : rows_).push_back(index);
    output_.axes.insert(output_.axes.begin(), {{{index.name, 1}}});
  }
}

void Meaning::define_gemm() {
  const v1::Gemm& gemm = problem_.gemm();
  if (gemm.has_batch()) batch_ = {{'z', gemm.batch()}};
  rows_ = {{'i', gemm.m()}};
  columns_ = {{'j', gemm.n()}};
  depth_ = {{'k', gemm.k()}};
  const auto access = [&](const char* tensor, std::string_view names) {
    Access access{tensor};
    for (const char name : names.substr(gemm.has_batch() ? 0 : 1)) access.axes.push_back({{{name, 1}}});
    return access;
  };
  left_ = access("a", "zik");
  right_ = access("b", "zkj");
  output_ = access("d", "zij");
}

void Meaning::define_conv() {
  const v1::Conv& conv = problem_.conv();
  const bool is_dgrad = conv.pass() == v1::Conv::PASS_DGRAD;
  const Index c{'c', conv.c() / conv.groups()}, k{'k', conv.k() / conv.groups()};
  const v1::Tensor walked = as_addressed(problem_, is_dgrad ? "x" : "y");

  // The pixel indices are those of y, but for the data gradient those of x.
  Indices pixels = {{'n', conv.n()}}, taps;
  Access x{"x", {{{{'n', 1}}}}}, y{"y", x.axes}, w{"w", {{{{'g', k.extent}, {'k', 1}}}}};
  for (int axis = 0; axis < conv.size_size(); ++axis) {
    const char pixel = "zpq"[axis], tap = "trs"[axis];
    pixels.insert(pixels.begin(), {pixel, walked.shape(axis + 1)});
    taps.insert(taps.begin(), {tap, conv.filter(axis)});
    const Position plain{{{pixel, 1}}};
    const Position in_x{{{pixel, conv.stride(axis)}, {tap, conv.dilation(axis)}}, true, -conv.pad(axis)};
    const Position in_y{{{pixel, 1}, {tap, -conv.dilation(axis)}}, true, conv.pad(axis), conv.stride(axis)};
    x.axes.push_back(is_dgrad ? plain : in_x);
    y.axes.push_back(is_dgrad ? in_y : plain);
    w.axes.push_back({{{tap, 1}}});
  }
  x.axes.push_back({{{'g', c.extent}, {'c', 1}}});
  y.axes.push_back({{{'g', k.extent}, {'k', 1}}});
  w.axes.push_back({{{'c', 1}}});
  taps.insert(taps.begin(), is_dgrad ? k : c);

  batch_ = {{'g', conv.groups()}};
  if (conv.pass() == v1::Conv::PASS_WGRAD) {
    std::tie(rows_, columns_, depth_, left_, right_, output_) = std::tuple(Indices{k}, taps, pixels, y, x, w);
  } else if (is_dgrad) {
    std::tie(rows_, columns_, depth_, left_, right_, output_) = std::tuple(pixels, Indices{c}, taps, y, w, x);
  } else {
    std::tie(rows_, columns_, depth_, left_, right_, output_) = std::tuple(pixels, Indices{k}, taps, x, w, y);
  }
}

reference::Place Meaning::extents() const {
  return {combinations_of(batch_), combinations_of(rows_), combinations_of(columns_)};
}

int64_t Meaning::depth() const { return combinations_of(depth_); }

bool Meaning::repeats_terms() const {
  const auto moves = [&](const Access& access, char name) {
    const v1::Tensor tensor = as_addressed(problem_, access.tensor);
    for (int axis = 0; const Position& position : access.axes) {
      if (tensor.strides(axis++) != 0 && std::ranges::count(position.terms, name, &std::pair<char, int64_t>::first) > 0)
        return true;
    }
    return false;
  };
  return std::ranges::any_of(depth_, [&](const Index& index) {
    return index.extent > 1 && !moves(left_, index.name) && !moves(right_, index.name);
  });
}

reference::Matrices Meaning::left(std::span<void* const> tensors) const {
  return matrices_of(tensors, left_, rows_, depth_);
}

reference::Matrices Meaning::right(std::span<void* const> tensors) const {
  return matrices_of(tensors, right_, columns_, depth_);
}

reference::Matrices Meaning::indexed(std::span<void* const> tensors, const std::string& name,
                                     const std::vector<std::string>& coordinates) const {
  const std::vector<std::string> all = coordinates_of(problem_);
  Access access{name};
  for (const std::string& each : coordinates)
    access.axes.push_back(output_.axes[std::ranges::find(all, each) - all.begin()]);
  return matrices_of(tensors, access, rows_, columns_);
}

reference::Matrices Meaning::coordinate(int axis) const {
  v1::Tensor line;
  line.add_strides(1);
  return matrices_of(line, {output_.axes[axis]}, rows_, columns_);
}

std::string Meaning::element_at(reference::Place place) const {
  std::vector<int64_t> coordinates(output_.axes.size());
  for (int axis = 0; int64_t& value : coordinates) value = coordinate(axis++).offset_of(place);
  return fmt::format("{}[{}]", output_.tensor, fmt::join(coordinates, ","));
}

reference::Matrices Meaning::matrices_of(std::span<void* const> tensors, const Access& access, const Indices& rows,
                                         const Indices& columns) const {
  const int own = tensor_index(problem_, access.tensor);
  const std::optional<int> index = index_of_table(problem_, access.tensor);
  reference::Matrices matrices =
      matrices_of(as_addressed(problem_, access.tensor), access.axes, rows, columns, index.has_value());
  matrices.data = tensors[own];
  if (index) {
    matrices.table = {static_cast<const int*>(tensors[*index]), dtype_bytes(problem_.tensors(*index).dtype()) / 4,
                      problem_.tensors(own).shape(0), problem_.tensors(own).strides(0)};
  }
  return matrices;
}

reference::Matrices Meaning::matrices_of(const v1::Tensor& tensor, const std::vector<Position>& axes,
                                         const Indices& rows, const Indices& columns, bool is_table) const {
  reference::Matrices matrices{.type = static_cast<reference::Type>(tensor.dtype())};
  std::map<char, reference::Digit> digits;
  for (int axis = 0; const Position& position : axes) {
    const int64_t stride = tensor.strides(axis);
    if (position.is_window)
      matrices.windows[matrices.window_count++] = {position.start, position.divisor, tensor.shape(axis), stride};
    const int otherwise = is_table && &position == &axes.back() ? reference::kAlongRow : 0;
    for (const auto& [name, factor] : position.terms) {
      digits[name].window = position.is_window ? matrices.window_count : otherwise;
      digits[name].step += position.is_window ? factor : factor * stride;
    }
    ++axis;
  }
  const auto run_of = [&](const Indices& indices) {
    reference::Run run{};
    for (const Index& index : indices)
      append_digit(run, {index.extent, digits[index.name].window, digits[index.name].step});
    return run;
  };
  matrices.batch = run_of(batch_);
  matrices.row = run_of(rows);
  matrices.column = run_of(columns);
  return matrices;
}

}  // namespace warptune::tuner
