// Random sizes, types, strides, offsets and epilogues.
#pragma once

#include <fmt/format.h>

#include <numeric>
#include <random>

#include "core/problem/problem.h"

namespace warptune::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool one_in(int count) { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

inline std::string random_formula(Dice& dice, const std::vector<std::string>& at, int depth) {
  if (depth == 0) {
    const auto any = [&] { return at[dice.below(std::ssize(at))]; };
    return dice.pick<std::string>({"acc", "acc", "bias[" + at.back() + "]", "row[" + at[at.size() - 2] + "]", "old",
                                   "turned[" + at.back() + "," + at[0] + "]", "one[]", "alpha", any(), any(), "3",
                                   "0.3"});
  }
  const std::string x = random_formula(dice, at, depth - 1),
                    y = random_formula(dice, at, static_cast<int>(dice.below(depth)));
  const char* operation =
      dice.pick<const char*>({"+", "-", "*", "+", "*", "/", "//", "%", "<", ">=", "==", "and", "or"});
  const char* function = dice.pick<const char*>({"abs", "floor", "exp", "log", "sqrt", "rsqrt", "tanh", "sin", "cos",
                                                 "erf", "sigmoid", "relu", "gelu", "gelu_tanh", "silu", "-", "not "});
  return dice.pick(
      {fmt::format("({} {} {})", x, operation, y), fmt::format("({} {} {})", y, operation, x),
       fmt::format("({}({}))", function, x), fmt::format("({}({} / 16))", function, x),
       fmt::format("{}({}, {})", dice.one_in(2) ? "min" : "max", x, y),
       dice.pick({fmt::format("where({} <= {}, {}, {})", at.back(), at[0], x, y), fmt::format("clamp({}, -2, 5)", x),
                  fmt::format("({} ** 2)", x), fmt::format("(abs({}) ** 0.7)", x)})});
}

/// The keys for a tensor of `rows` by `columns`: dense, padded, transposed, strided or broadcast.
inline std::string random_layout(Dice& dice, const char* name, int64_t batch, int64_t rows, int64_t columns,
                                 bool tidy) {
  const bool by_column = dice.one_in(name[0] == 'd' ? 4 : 2), may_repeat = name[0] != 'd';
  const int64_t step = !tidy && dice.one_in(6) ? 2 : 1, length = (by_column ? rows : columns) * step;
  const int64_t pitch = tidy ? (length + 15) / 16 * 16 + 16 * dice.below(2) : length + dice.below(3);
  const int64_t outer = may_repeat && !tidy && dice.one_in(12) ? 0 : pitch;
  const int64_t batch_stride = may_repeat && dice.one_in(4) ? 0 : pitch * (by_column ? columns : rows);
  return fmt::format(" {0}.strides={1}{2}x{3} {0}.offset={4}", name, batch > 0 ? fmt::format("{}x", batch_stride) : "",
                     by_column ? step : outer, by_column ? outer : step, tidy ? 0 : dice.below(4));
}

/// The types of the operands and of the output.
inline std::string random_types(Dice& dice, const char* first, const char* output) {
  const auto type =
      dice.pick<std::string>({"bf16", "bf16", "bf16", "f16", "f16", "e4m3", fmt::format("e5m2 {}.dtype=e4m3", first),
                              "i8", "f32 math=tf32", "f32", "f64"});
  if (type[0] != 'e' && type[0] != 'i' && !dice.one_in(4)) return " dtype=" + type;
  return fmt::format(" dtype={} {}.dtype={}", type, output,
                     dice.pick<const char*>({"bf16", "f16", "f32", "f32", "f64", "e4m3", "e5m2", "i8", "i32", "i64"}));
}

inline v1::Problem with_random_epilogue(Dice& dice, std::string line) {
  if (dice.one_in(3)) return parse_problem(line);
  const std::string formula =
      random_formula(dice, coordinates_of(parse_problem(line)), static_cast<int>(dice.below(4)));
  line += fmt::format(" epilogue=\"acc / 4 + {}\"", formula);
  if (formula.find("bias") != std::string::npos && dice.one_in(2)) {
    line += fmt::format(" bias.dtype={} bias.offset={}", dice.pick<const char*>({"f32", "i8", "i32", "e4m3"}),
                        dice.below(2));
  }
  return parse_problem(line);
}

inline v1::Problem random_gemm(Dice& dice) {
  const auto size = [&] {
    const int64_t any = 1 + dice.below(dice.pick({4, 40, 300, 300, 1200, 3000}));
    return dice.one_in(2) ? (any + 7) / 8 * 8 : any;
  };
  const int64_t m = size(), n = size(), k = size(), batch = dice.one_in(4) ? 1 + dice.below(6) : 0;
  std::string line = fmt::format("gemm m={} n={} k={}{}", m, n, k, random_types(dice, "a", "d"));
  if (batch > 0) line += fmt::format(" batch={}", batch);
  line += random_layout(dice, "a", batch, m, k, !dice.one_in(4));
  line += random_layout(dice, "b", batch, k, n, !dice.one_in(4));
  line += random_layout(dice, "d", batch, m, n, !dice.one_in(3));
  return with_random_epilogue(dice, line);
}

/// Dense, with padded axes, or with the channels second.
inline std::string random_image_layout(Dice& dice, const v1::Tensor& tensor) {
  if (!dice.one_in(3)) return "";
  std::vector<int> order(tensor.shape_size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (dice.one_in(2)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  std::vector<int64_t> strides(order.size());
  for (int64_t stride = 1; const int axis : order) {
    strides[axis] = stride;
    stride *= tensor.shape(axis) + dice.pick({0, 0, 8, 1});
  }
  return fmt::format(" {0}.strides={1} {0}.offset={2}", tensor.name(), fmt::join(strides, "x"), dice.one_in(4) ? 1 : 0);
}

inline std::string random_geometry(Dice& dice) {
  const int64_t rank = dice.pick({1, 2, 2, 2, 3});
  std::array<std::vector<int64_t>, 5> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const int64_t filter = dice.pick({1, 2, 3, 3, rank == 3 ? 3 : 5}),
                  stride = dice.pick({1, 1, 1, 2, 2, rank == 1 ? 9 : 3});
    const int64_t pad = dice.pick({int64_t{0}, filter / 2, filter / 2, filter + 1}),
                  dilation = dice.pick({1, 1, 1, 2, 3});
    const int64_t size = std::max<int64_t>(1, (filter - 1) * dilation + 1 - 2 * pad) + dice.below(rank == 1   ? 300
                                                                                                  : rank == 2 ? 30
                                                                                                              : 9);
    for (int key = 0; const int64_t value : {size, filter, stride, pad, dilation}) axes.at(key++).push_back(value);
  }
  return fmt::format(" size={} filter={} stride={} pad={} dilation={}", fmt::join(axes[0], "x"),
                     fmt::join(axes[1], "x"), fmt::join(axes[2], "x"), fmt::join(axes[3], "x"),
                     fmt::join(axes[4], "x"));
}

/// The words of a convolution, up to its types.
inline std::string random_conv_line(Dice& dice, bool forward) {
  const bool depthwise = dice.one_in(6);
  const int64_t groups = depthwise ? dice.pick({5, 24, 72}) : dice.pick({1, 1, 1, 2, 3, 12});
  const auto channels = [&] {
    return depthwise    ? 1
           : groups > 3 ? dice.pick({2, 4, 8, 8, 16, 32})
                        : dice.pick({1, 3, 4, 8, 24, 35, 64, 64, 128, 200});
  };
  const auto [pass, first, output] = forward || dice.one_in(3)
                                         ? std::tuple("fprop", "x", "y")
                                         : dice.pick({std::tuple("dgrad", "y", "x"), std::tuple("wgrad", "x", "w")});
  const int64_t n = 1 + dice.below(6), c = groups * channels(), k = dice.one_in(2) ? c : groups * channels();
  std::string line =
      fmt::format("conv pass={} n={} c={} k={} groups={}{}", pass, n, c, k, groups, random_geometry(dice));
  return line + random_types(dice, first, output);
}

inline v1::Problem random_conv(Dice& dice) {
  std::string line = random_conv_line(dice, false);
  const v1::Problem dense = parse_problem(line);
  for (const v1::Tensor& tensor : dense.tensors()) line += random_image_layout(dice, tensor);
  return with_random_epilogue(dice, line);
}

/// The layers that have kernels of their own: plain products, patches, and depthwise ones, mostly with channels first.
inline v1::Problem random_special_conv(Dice& dice) {
  const auto channels = [&] { return dice.pick({1, 3, 8, 16, 24, 64, 88, 136}); };
  const auto side = [&] { return dice.pick({1, 4, 7, 8, 12, 14, 16, 33}); };
  const int64_t kind = dice.below(4), n = dice.pick({1, 2, 5, 16}), c = channels(), k = channels();
  const int64_t filter = kind == 0 ? 1 : kind == 1 ? dice.pick({1, 2, 3}) : dice.pick({2, 3, 5}), height = side();
  const int64_t width = dice.one_in(5) ? 8 * (8 + dice.below(40)) : side();
  const int64_t stride = kind == 0 ? 1 : kind == 1 ? filter + dice.below(3) : 1 + dice.below(2);
  const int64_t pad = kind < 2 ? 0 : dice.below(filter), groups = kind == 2 ? c : dice.one_in(6) ? 2 : 1;
  std::string line =
      fmt::format("conv n={} c={} k={} groups={} filter={} stride={} pad={} size=", n, kind == 2 ? c : c * groups,
                  kind == 2 ? c * dice.pick({1, 1, 2}) : k * groups, groups, filter, stride, pad);
  line += dice.one_in(4) ? std::to_string(std::max(width, filter))
                         : fmt::format("{}x{}", std::max(height, filter), std::max(width, filter));
  line += dice.pick({" pass=fprop", " pass=dgrad", " pass=wgrad"});
  line += dice.pick({" dtype=f16", " dtype=bf16", " dtype=f32", " dtype=f32 math=tf32"});
  if (!dice.one_in(3)) line += " layout=nchw";
  if (dice.one_in(6)) line += " workspace=200000";
  return with_random_epilogue(dice, line);
}

/// It gathers, scatters or both, at times in slices.
inline v1::Problem random_sparse_conv(Dice& dice) {
  std::string line = random_conv_line(dice, true);
  const int64_t tables = 1 + dice.below(3);
  if (tables != 1) line += fmt::format(" gather={}", dice.pick({1, 50, 3000}));
  if (tables != 2) line += fmt::format(" scatter={}", dice.pick({50, 3000, 20000}));
  const v1::Problem dense = parse_problem(line);
  for (const v1::Tensor& tensor : dense.tensors()) {
    line += random_image_layout(dice, tensor);
    if (tensor.name().ends_with("_index") && dice.one_in(3)) line += fmt::format(" {}.dtype=i64", tensor.name());
  }
  if (dice.one_in(3)) line += " workspace=300000";
  return with_random_epilogue(dice, line);
}

/// A chain of GEMMs, a convolution with a 1x1 after it, or a gated GEMM.
inline v1::Problem random_pair(Dice& dice) {
  const auto size = [&] {
    return (1 + dice.below(dice.pick({5, 40, 150}))) * 8 - (dice.one_in(5) ? dice.below(8) : 0);
  };
  const int64_t kind = dice.below(3), hidden = dice.one_in(8) ? size() : dice.pick({8, 40, 64, 77, 128, 200, 256});
  const std::string types = dice.one_in(4) ? random_types(dice, kind == 0 ? "x" : "a", kind == 0 ? "y" : "d")
                                           : dice.pick({" dtype=f16", " dtype=bf16"});
  const std::string limit = dice.one_in(4) ? (kind == 0 ? " workspace=12000000" : " workspace=400000") : "";
  const auto activation = [&](const char* row, const char* column) {
    return fmt::format(
        " hidden={} activation='{}'", hidden,
        dice.pick<std::string>({"acc", "1 / (2 + abs(acc))", fmt::format("relu(acc + shift[{}])", column),
                                fmt::format("gelu(acc / 8 + kept) + {} % 3 - {} % 5", row, column)}));
  };
  if (kind == 0) {
    const int64_t n = 1 + dice.below(6), c = dice.pick({3, 24, 64, 128}), k = size();
    const std::string geometry = random_geometry(dice);
    return with_random_epilogue(
        dice, fmt::format("conv n={} c={} k={}{}{}{}{}", n, c, k, geometry, types, activation("n", "k"), limit));
  }
  const int64_t m = size(), n = size(), k = size(), batch = dice.one_in(4) ? 1 + dice.below(4) : 0;
  std::string line = fmt::format("gemm m={} n={} k={}{}{}", m, n, k, types, limit);
  if (batch > 0) line += fmt::format(" batch={}", batch);
  line += random_layout(dice, "a", batch, m, k, !dice.one_in(4));
  line += random_layout(dice, "d", batch, m, n, !dice.one_in(3));
  if (kind == 1) {
    line += random_layout(dice, "b", batch, k, hidden, !dice.one_in(4));
    line += random_layout(dice, "b2", batch, hidden, n, !dice.one_in(4));
    return with_random_epilogue(dice, line + activation("i", "j"));
  }
  line += dice.pick({"", " b=col b2=col", " b=col b2=col", " b2=col"});
  return parse_problem(line + dice.pick({" epilogue=silu(acc)*acc2", " epilogue=acc-2*acc2+old+i+bias[j]"}));
}

/// A GEMM whose right operand has two or three parts.
inline v1::Problem random_joined(Dice& dice) {
  const int64_t multiple = dice.pick({1, 8, 64, 64, 128, 256}), m = 1 + dice.below(dice.pick({20, 200, 900}));
  const int64_t k = dice.pick({8, 72, 200, 1024, 1031}), batch = dice.one_in(5) ? 1 + dice.below(3) : 0;
  std::vector<int64_t> parts(2 + dice.below(2));
  for (int64_t& part : parts) part = multiple * (1 + dice.below(6));
  parts.back() += dice.pick({0, 0, 8, 3});
  const int64_t n = std::reduce(parts.begin(), parts.end());
  std::string line =
      fmt::format("gemm m={} n={} k={} parts={}{}", m, n, k, fmt::join(parts, "x"), random_types(dice, "a", "d"));
  if (batch > 0) line += fmt::format(" batch={}", batch);
  line += random_layout(dice, "a", batch, m, k, !dice.one_in(4));
  line += random_layout(dice, "d", batch, m, n, !dice.one_in(3));
  const bool are_alike = !dice.one_in(4), by_column = !dice.one_in(3);
  for (size_t index = 0; index < parts.size(); ++index) {
    const char* name = std::array{"b", "b2", "b3"}.at(index);
    line += !are_alike ? random_layout(dice, name, batch, k, parts[index], dice.one_in(2))
                       : fmt::format(" {}={}", name, by_column ? "col" : "row");
  }
  return with_random_epilogue(dice, line);
}

inline int64_t random_width(Dice& dice, int64_t most) {
  const int64_t any = 1 + dice.below(most), multiple = dice.pick({1, 8, 128, 128});
  return (any + multiple - 1) / multiple * multiple;
}

inline std::string random_packing(Dice& dice, bool may_transpose) {
  const bool is_rounded = dice.one_in(4);
  const std::string codes = is_rounded ? "e4m3" : dice.pick({"u4", "u4", "u8", "e2m1", "e4m3"});
  const std::string group =
      is_rounded ? dice.pick({"128", "16x128"}) : dice.pick({"16", "32", "64", "128", "128", "16x128"});
  std::string keys = fmt::format(
      " packed={} group={}{}", codes, group,
      dice.pick({"", "", "", " scales=f16", " scales=bf16", " scales=f32", " scales=e4m3", " scales=e8m0"}));
  if (codes[0] == 'u' && group != "16x128" && dice.one_in(2)) keys += " zeros=1";
  return keys + (is_rounded ? " activations=e4m3" : may_transpose && dice.one_in(6) ? " transposed=1" : "");
}

/// A GEMM with packed weights, or a gated pair of them.
inline v1::Problem random_packed(Dice& dice) {
  const int64_t m = 1 + dice.below(dice.pick({2, 20, 70, 600})), n = random_width(dice, 1500);
  const int64_t k = random_width(dice, dice.pick({300, 5000}));
  std::string line = fmt::format("gemm m={} n={} k={}{}", m, n, k, random_packing(dice, true));
  line += dice.pick({" dtype=f16", " dtype=bf16"});
  if (dice.one_in(4)) line += " d.dtype=f32";
  if (dice.one_in(8)) line += " workspace=2MiB";
  if (dice.one_in(3)) line += random_layout(dice, "a", 0, m, k, dice.one_in(2));
  if (dice.one_in(3)) line += random_layout(dice, "d", 0, m, n, dice.one_in(2));
  return dice.one_in(5) ? parse_problem(line + " epilogue=silu(acc)*acc2") : with_random_epilogue(dice, line);
}

/// The keys that `grouped` and `moe` share.
inline std::string random_experts(Dice& dice, bool may_transpose) {
  std::string keys = fmt::format(" experts={}", dice.pick({1, 3, 8, 8, 33, 70}));
  keys += dice.pick({" dtype=f16", " dtype=bf16"});
  if (dice.one_in(2)) keys += random_packing(dice, may_transpose);
  if (dice.one_in(3)) keys += " biases=1";
  return keys + (dice.one_in(4) ? " scaled=1" : "");
}

inline v1::Problem random_grouped(Dice& dice) {
  const int64_t m = 1 + dice.below(dice.pick({8, 200, 3000})), n = random_width(dice, 600), k = random_width(dice, 700);
  std::string line = dice.one_in(4) ? "grouped ends.dtype=i64" : "grouped";
  if (dice.one_in(4)) {
    line += fmt::format(" along=k m={} n={} k={} experts={}", k, n, m, dice.pick({1, 3, 8, 40}));
    line += dice.pick({" dtype=f16", " dtype=bf16", " dtype=bf16 d.dtype=f32"});
    return with_random_epilogue(dice, line + dice.pick({" a=col", " a=col", " a=row", " a=col b=col d=col"}));
  }
  line += fmt::format(" m={} n={} k={}{}", m, n, k, random_experts(dice, true));
  const int64_t rows = dice.one_in(3) ? 1 + dice.below(300) : m;
  if (rows != m) line += fmt::format(" gather={}", rows);
  if (dice.one_in(4)) line += random_layout(dice, "a", 0, rows, k, dice.one_in(2));
  if (dice.one_in(4)) line += random_layout(dice, "d", 0, m, n, dice.one_in(2));
  const bool by_column = line.find("packed") == std::string::npos && !dice.one_in(3);
  if (by_column) line += " b=col";
  if (dice.one_in(4)) return parse_problem(line + (by_column ? " b2=col" : "") + " epilogue=silu(acc)*acc2");
  return with_random_epilogue(dice, line);
}

inline v1::Problem random_moe(Dice& dice) {
  const int64_t tokens = 1 + dice.below(dice.pick({2, 40, 1500})), top = dice.pick({1, 2, 4, 7});
  const int64_t hidden = random_width(dice, 600), inner = random_width(dice, 400);
  std::string line =
      fmt::format("moe tokens={} top={} hidden={} inner={}{}", tokens, top, hidden, inner, random_experts(dice, false));
  line += dice.pick({"", " fused=1"});
  line += dice.pick({"", " routes.dtype=i32", " weights.dtype=bf16"});
  line += dice.pick({"", "", " activation=relu(gate)*up", " activation='(clamp(up,-1,1)+1)*gate*sigmoid(1.702*gate)'"});
  return parse_problem(line);
}

/// The axes in any order, padded or not. An input may also broadcast or overlap.
inline std::string random_strides(Dice& dice, const v1::Tensor& tensor, bool is_output) {
  if (tensor.shape().empty() || dice.one_in(2)) return "";
  std::vector<int> order(tensor.shape_size());
  std::iota(order.rbegin(), order.rend(), 0);
  for (int64_t swaps = dice.below(3); swaps > 0; --swaps)
    std::swap(order[dice.below(std::ssize(order))], order[dice.below(std::ssize(order))]);
  std::vector<int64_t> strides(order.size());
  for (int64_t stride = dice.one_in(8) ? 2 : 1; const int axis : order) {
    strides[axis] = !is_output && dice.one_in(10) ? dice.pick<int64_t>({0, stride / 2}) : stride;
    stride *= tensor.shape(axis) + dice.pick({0, 0, 0, 8, 1});
  }
  return fmt::format(" {0}.strides={1} {0}.offset={2}", tensor.name(), fmt::join(strides, "x"),
                     dice.one_in(4) ? dice.below(8) : 0);
}

/// So many extents, whose product is at most about `most`.
inline std::vector<int64_t> random_extents(Dice& dice, int64_t count, int64_t most) {
  std::vector<int64_t> extents;
  for (; count > 0; --count) {
    const int64_t wish = dice.pick<int64_t>({1, 2, 3, 8, 16, 24, 64, 64, 128, 1 + dice.below(300)});
    extents.push_back(std::min(wish, std::max<int64_t>(2, most >> (count - 1))));
    most /= extents.back();
  }
  return extents;
}

inline v1::Problem random_elementwise(Dice& dice) {
  const auto type = [&] {
    return dice.pick<const char*>({"f16", "bf16", "bf16", "f32", "f32", "f64", "e4m3", "i8", "i32", "i64"});
  };
  std::string line = fmt::format("elementwise shape={} dtype={}",
                                 fmt::join(random_extents(dice, dice.pick({1, 2, 2, 3, 4, 8}), 500000), "x"), type());
  std::vector<std::string> at = coordinates_of(parse_problem(line + " expr=x"));
  std::string formula =
      dice.pick<std::string>({"x", "x + y", fmt::format("x * bias[{}] - row[{}]", at.back(), at.front()),
                              fmt::format("where({} < {}, alpha * x, one[])", at.front(), at.back()), "gelu(x) * y"});
  std::ranges::rotate(at, at.end() - 1);
  if (dice.one_in(2)) formula += fmt::format(" + turned[{}]", fmt::join(at, ","));
  line += fmt::format(" expr='{}'", formula);
  const bool in_place = dice.one_in(4);
  const v1::Problem dense = parse_problem(line);
  for (const v1::Tensor& tensor : dense.tensors()) {
    if (in_place && tensor.name() == "x") continue;
    line += random_strides(dice, tensor, tensor.name() == "out");
    if (dice.one_in(4)) line += fmt::format(" {}.dtype={}", tensor.name(), type());
  }
  return parse_problem(line + (in_place ? " inplace=x" : ""));
}

inline v1::Problem random_contraction(Dice& dice) {
  std::array<std::string, 3> letters;
  std::vector<std::string> extents;
  char next = 'e';
  // The batches, a's own, b's own, the sums, and a sum over a alone.
  for (const auto& [owners, count, most] :
       {std::tuple("012", dice.pick({0, 0, 1, 2}), 8), std::tuple("02", dice.pick({0, 1, 1, 2, 3}), 400),
        std::tuple("12", dice.pick({0, 1, 1, 2, 3}), 400), std::tuple("01", dice.pick({1, 1, 2, 2}), 600),
        std::tuple("0", dice.pick({0, 0, 0, 0, 1}), 3)}) {
    for (const int64_t extent : random_extents(dice, count, most)) {
      for (const char owner : std::string_view(owners)) {
        std::string& own = letters.at(owner - '0');
        own.insert(dice.one_in(2) ? own.size() : dice.below(std::ssize(own) + 1), 1, next);
      }
      extents.push_back(fmt::format("{}:{}", next++, extent));
    }
  }
  if (letters[1].size() < 4 && dice.one_in(10)) letters[1] += letters[1].back();
  std::string line =
      fmt::format("contract spec={},{}->{} extents={}", letters[0], letters[1], letters[2], fmt::join(extents, ","));
  line += random_types(dice, "a", "d");
  const v1::Problem dense = parse_problem(line);
  for (const v1::Tensor& tensor : dense.tensors()) line += random_strides(dice, tensor, tensor.name() == "d");
  return letters[2].size() < 2 ? parse_problem(line) : with_random_epilogue(dice, line);
}

}  // namespace warptune::test
