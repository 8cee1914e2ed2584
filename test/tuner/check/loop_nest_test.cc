// Each operation's loop nest, evaluated on the host as the reference kernel does, against a naive loop.
#include "tuner/check/loop_nest.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <array>
#include <random>

#include "core/problem/problem.h"
#include "test/random_problems.h"
#include "test/throws_error.h"
#include "tuner/check/matrix_views.h"

namespace warptune::tuner {
namespace {

/// Calls `visit` with each combination of indices below `extents`.
template <size_t kCount, class Visit>
void for_each_index(const std::array<int64_t, kCount>& extents, const Visit& visit) {
  int64_t count = 1;
  for (const int64_t extent : extents) count *= extent;
  for (int64_t number = 0; number < count; ++number) {
    std::array<int64_t, kCount> index{};
    for (int64_t axis = 0, rest = number; axis < std::ssize(index); rest /= extents[axis++])
      index[axis] = rest % extents[axis];
    std::apply(visit, index);
  }
}

/// An f64 problem's tensors on the host. The inputs hold random integers, gaps included, and the output holds zeros.
class HostTensors {
 public:
  explicit HostTensors(const std::string& line) : problem(parse_problem(line + " dtype=f64")) {
    std::mt19937 random;
    for (const v1::Tensor& tensor : problem.tensors()) {
      std::vector<double>& values = values_.emplace_back(span_bytes(tensor) / sizeof(double));
      if (&tensor != &output_of(problem)) std::ranges::generate(values, [&] { return 1 + random() % 1000; });
    }
  }

  double& operator()(const std::string& name, std::initializer_list<int64_t> index) {
    const int tensor = tensor_index(problem, name);
    int64_t offset = 0;
    for (int axis = 0; const int64_t each : index) offset += each * problem.tensors(tensor).strides(axis++);
    return values_[tensor].at(offset);
  }

  /// Expects that the loop nest gives the output that the test has written.
  void expect_output_of(const LoopNest& nest) {
    std::vector<void*> tensors;
    for (std::vector<double>& values : values_) tensors.push_back(values.data());
    const auto load = [](const reference::Matrices& matrices, reference::MatrixIndex at) {
      const int64_t offset = matrices.offset_of(at);
      return offset < 0 ? 0 : static_cast<const double*>(matrices.data)[offset];
    };
    const double one = 1;
    const MatrixViews views(problem, nest);
    const reference::Matrices left = views.left(tensors), right = views.right(tensors, &one);
    const reference::Matrices output = views.output(tensors);
    const std::vector<double>& expected = values_[tensor_index(problem, output_of(problem).name())];
    std::vector<double> found(expected.size());
    const auto [batches, rows, columns] = views.extents();
    for_each_index<4>({batches, rows, columns, views.depth()}, [&](int64_t z, int64_t i, int64_t j, int64_t k) {
      found.at(output.offset_of({z, i, j})) += load(left, {z, i, k}) * load(right, {z, j, k});
      for (const reference::Matrices& addend : views.right_addends(tensors))
        found.at(output.offset_of({z, i, j})) += load(left, {z, i, k}) * load(addend, {z, j, k});
    });
    EXPECT_THAT(expected, testing::Contains(testing::Gt(0)));
    EXPECT_EQ(found, expected) << problem.text();
  }
  void expect_output() { expect_output_of(loop_nest_of(problem)); }

  const v1::Problem problem;

 private:
  std::vector<std::vector<double>> values_;
};

TEST(LoopNest, JoinsThePartsOfARightOperand) {
  for (const int64_t second : {1, 3}) {
    HostTensors t(fmt::format("gemm m=3 n=8 k=7 parts=2x{}x{} b2=col", second, 6 - second));
    for_each_index<3>({3, 8, 7}, [&](auto i, auto j, auto k) {
      const double weight = j < 2            ? t("b", {k, j})
                            : j < 2 + second ? t("b2", {k, j - 2})
                                             : t("b3", {k, j - 2 - second});
      t("d", {i, j}) += t("a", {i, k}) * weight;
    });
    t.expect_output();
  }
}

TEST(LoopNest, GivesAGemmInAnyLayout) {
  for (const std::string layout : {"", "a=col", "b=col d.strides=9x1", "a.strides=0x1"}) {
    HostTensors t("gemm m=3 n=5 k=7 " + layout);
    for_each_index<3>({3, 5, 7}, [&](auto i, auto j, auto k) { t("d", {i, j}) += t("a", {i, k}) * t("b", {k, j}); });
    t.expect_output();
  }
  HostTensors t("gemm batch=2 m=3 n=5 k=7");
  for_each_index<4>({2, 3, 5, 7}, [&](auto z, auto i, auto j, auto k) {
    t("d", {z, i, j}) += t("a", {z, i, k}) * t("b", {z, k, j});
  });
  t.expect_output();
}

TEST(LoopNest, GivesEachPassOfAConvolution) {
  for (const std::string pass : {"fprop", "dgrad", "wgrad"}) {
    HostTensors t("conv n=2 c=4 k=6 groups=2 size=8x7 filter=3x2 stride=2x1 pad=1x2 dilation=1x3 pass=" + pass);
    for_each_index<7>({2, 4, 8, 6, 3, 2, 2}, [&](auto n, auto p, auto q, auto k, auto r, auto s, auto c) {
      const int64_t row = 2 * p + r - 1, column = q + 3 * s - 2;
      if (row < 0 || row >= 8 || column < 0 || column >= 7) return;
      double &x = t("x", {n, row, column, k / 3 * 2 + c}), &w = t("w", {k, r, s, c}), &y = t("y", {n, p, q, k});
      if (pass == "fprop") y += x * w;
      if (pass == "dgrad") x += y * w;
      if (pass == "wgrad") w += y * x;
    });
    t.expect_output();
  }
}

TEST(LoopNest, GivesAContraction) {
  HostTensors t("contract spec=aebfh,hdfce->bhcad extents=a:2,b:3,c:4,d:2,e:3,f:5,h:2");
  for_each_index<7>({2, 3, 4, 2, 3, 5, 2}, [&](auto a, auto b, auto c, auto d, auto e, auto f, auto h) {
    t("d", {b, h, c, a, d}) += t("a", {a, e, b, f, h}) * t("b", {h, d, f, c, e});
  });
  t.expect_output();
}

// These two borrow the tensors of a GEMM.

TEST(LoopNest, MayHaveOneFactorAsARowSumDoes) {
  HostTensors t("gemm m=3 n=1 k=7");
  for_each_index<2>({3, 7}, [&](auto i, auto k) { t("d", {i, 0}) += t("a", {i, k}); });
  t.expect_output_of(
      {.rows = {{'i', 3}}, .reduction = {{'k', 7}}, .factors = {element("a", "ik")}, .output = element("d", "i")});
}

TEST(LoopNest, MayHaveNoReductionAsAnOuterProductDoes) {
  HostTensors t("gemm m=3 n=5 k=1");
  for_each_index<2>({3, 5}, [&](auto i, auto j) { t("d", {i, j}) = t("a", {i, 0}) * t("b", {0, j}); });
  t.expect_output_of({.rows = {{'i', 3}},
                      .columns = {{'j', 5}},
                      .factors = {element("a", "ik"), element("b", "kj")},
                      .output = element("d", "ij")});
}

TEST(LoopNest, NamesEachElementOfAnElementwiseOutputOnce) {
  const v1::Problem problem = parse_problem("elementwise shape=3x40x2 dtype=f32 expr=x");
  const MatrixViews views(problem);
  EXPECT_EQ(views.factor_count(), 0);
  std::vector<std::string> found, expected;
  for_each_index<2>({views.extents().column, views.extents().row},
                    [&](auto j, auto i) { found.push_back(views.element_at({0, i, j})); });
  for_each_index<3>({2, 40, 3},
                    [&](auto k, auto j, auto i) { expected.push_back(fmt::format("out[{},{},{}]", i, j, k)); });
  EXPECT_EQ(found, expected);
}

TEST(LoopNest, APairHasTwoFactors) {
  for (const char* line : {"gemm m=8 k=16 hidden=24 n=32", "gemm m=8 n=8 k=8 epilogue=acc*acc2",
                           "conv n=2 c=8 hidden=16 k=24 size=5x5 filter=3x3"}) {
    EXPECT_THAT(loop_nest_of(parse_problem(fmt::format("{} dtype=f16", line))).factors, testing::SizeIs(2)) << line;
  }
}

TEST(LoopNest, RepeatsTermsOnlyIfAllFactorsAreBroadcast) {
  const auto repeats = [](const std::string& strides) {
    return MatrixViews(parse_problem("gemm m=3 n=5 k=7 dtype=f32 " + strides)).repeats_terms();
  };
  EXPECT_FALSE(repeats("a.strides=1x0"));
  EXPECT_TRUE(repeats("a.strides=1x0 b.strides=0x1"));
}

TEST(LoopNest, AnIndexInTheWrongGroupIsRefused) {
  const v1::Problem problem = parse_problem("gemm m=3 n=3 k=7 dtype=f64");
  const LoopNest nest{.rows = {{'i', 3}},
                      .reduction = {{'k', 7}},
                      .factors = {element("a", "ik"), element("b", "ki")},
                      .output = element("d", "ii")};
  EXPECT_THAT([&] { MatrixViews(problem, nest); }, test::throws_error(Code::kInternal, "b may not use the index i"));
}

TEST(LoopNest, EveryOperationKeepsItsIndicesInTheirGroups) {
  test::Dice dice(1);
  for (int round = 0; round < 200; ++round) {
    for (const auto make :
         {test::random_gemm, test::random_conv, test::random_sparse_conv, test::random_pair, test::random_elementwise,
          test::random_contraction, test::random_joined, test::random_packed}) {
      const v1::Problem problem = make(dice);
      EXPECT_NO_THROW(MatrixViews{problem}) << problem.text();
    }
  }
}

TEST(LoopNest, ReachesTheRowsOfTablesThroughTheirIndices) {
  const v1::Problem problem = parse_problem(
      "conv n=2 c=4 k=6 groups=2 size=3 filter=2 pad=1 gather=9 scatter=20 dtype=f16 x.strides=10x2 y_index.dtype=i64");
  std::array<int32_t, 6> x_index = {5, -1, 8, 9, 0, 3};
  std::array<int64_t, 8> y_index = {7, 19, 20, -1, int64_t{1} << 32, 0, 1, 2};
  const std::array<void*, 5> tensors = {nullptr, nullptr, nullptr, x_index.data(), y_index.data()};
  const MatrixViews views(problem);

  // A row is an output pixel, and the columns run over a group's channels, then the taps.
  const reference::Matrices x = views.left(tensors);
  EXPECT_EQ(x.offset_of({0, 0, 0}), -1);  // Padding.
  EXPECT_EQ(x.offset_of({0, 0, 2}), 50);
  EXPECT_EQ(x.offset_of({1, 1, 1}), 50 + 3 * 2);
  EXPECT_EQ(x.offset_of({0, 1, 2}), -1);
  EXPECT_EQ(x.offset_of({0, 5, 0}), -1);
  EXPECT_EQ(x.offset_of({0, 6, 3}), 30 + 2);

  const reference::Matrices y = views.output(tensors);
  std::vector<int64_t> offsets(y_index.size());
  for (int64_t row = 0; int64_t& offset : offsets) offset = y.offset_of({1, row++, 2});
  EXPECT_THAT(offsets, testing::ElementsAre(7 * 6 + 5, 19 * 6 + 5, -1, -1, -1, 5, 11, 17));
}

}  // namespace
}  // namespace warptune::tuner
