// Convolutions that run on the GEMM families: the product's matrices must address what the convolution's sum does.
#include <gmock/gmock.h>

#include <numeric>

#include "core/base/error_context.h"
#include "core/problem/conv/conv.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/conv/as_product.h"
#include "test/built_in_device.h"
#include "test/random_problems.h"

namespace warptune::kernels {
namespace {

using Sums = std::map<int64_t, int64_t>;

/// An arbitrary small integer for each element of each tensor.
int64_t value_at(int tensor, int64_t offset) { return (offset * 7919 + tensor * 31) % 13 - 6; }

int64_t offset_along(int64_t index, int64_t stride, const std::optional<PerDigit>& steps, const PerDigit& extents) {
  if (!steps) return index * stride;
  const gpu::Digits digits = nest_of(extents).split(static_cast<gpu::u32>(index));
  return std::inner_product(steps->begin(), steps->end(), digits.of, int64_t{0});
}

/// The sums of the product, by the offset of their element in the output.
Sums sums_of(const Product& product) {
  const auto start = [](const Matrix& matrix, int64_t batch) {
    return matrix.base.byte_offset() / matrix.element_bytes() + batch * matrix.batch_stride;
  };
  const auto term = [&](const Matrix& matrix, int64_t batch, int64_t row, int64_t k) {
    return value_at(static_cast<int>(matrix.base.tensor()),
                    start(matrix, batch) + row * matrix.row_stride + k * matrix.column_stride);
  };
  Sums sums;
  const Matrix& out = product.output;
  for (int64_t item = 0; item < out.batch * out.rows * out.columns; ++item) {
    const int64_t column = item % out.columns, row = item / out.columns % out.rows,
                  batch = item / out.columns / out.rows;
    int64_t& sum = sums[start(out, batch) + offset_along(row, out.row_stride, out.row_steps, product.indexing.rows) +
                        offset_along(column, out.column_stride, out.column_steps, product.indexing.columns)];
    for (int64_t k = 0; k < product.left.columns; ++k)
      sum += term(product.left, batch, row, k) * term(product.right, batch, column, k);
  }
  return sums;
}

/// The same by the definition, for a convolution without padding. Elements that no term reaches are absent.
Sums sums_of(const v1::Problem& problem) {
  const v1::Conv& conv = problem.conv();
  const std::array indices = {tensor_index(problem, "x"), tensor_index(problem, "w"), tensor_index(problem, "y")};
  const auto stride = [&](int which, int axis) { return problem.tensors(indices.at(which)).strides(axis); };
  const int64_t c = conv.c() / conv.groups(), k = conv.k() / conv.groups();
  const int last = conv.size_size() + 1;
  Sums sums;
  for (int64_t item = 0; item < static_cast<int64_t>(flops_of(problem) / 2); ++item) {
    int64_t rest = item;
    const auto next = [&](int64_t extent) { return std::exchange(rest, rest / extent) % extent; };
    const int64_t image = next(conv.n()), input = next(c), output = next(conv.k());
    std::array offsets = {image * stride(0, 0) + (output / k * c + input) * stride(0, last),
                          output * stride(1, 0) + input * stride(1, last),
                          image * stride(2, 0) + output * stride(2, last)};
    for (int axis = 0; axis < conv.size_size(); ++axis) {
      const int64_t pixel = next(output_extent(conv, axis)), tap = next(conv.filter(axis));
      offsets[0] += (pixel * conv.stride(axis) + tap * conv.dilation(axis)) * stride(0, axis + 1);
      offsets[1] += tap * stride(1, axis + 1);
      offsets[2] += pixel * stride(2, axis + 1);
    }
    const auto offset_in = [&](int tensor) { return offsets.at(std::ranges::find(indices, tensor) - indices.begin()); };
    sums[offset_in(2)] += value_at(0, offset_in(0)) * value_at(1, offset_in(1));
  }
  return sums;
}

TEST(ConvAsProduct, SumsWhatTheConvolutionSums) {
  test::Dice dice(5);
  int by_images = 0, by_windows = 0, others = 0;
  for (int n = 0; n < 1200; ++n) {
    const v1::Problem problem = n % 3 == 0 ? test::random_conv(dice) : test::random_special_conv(dice);
    const std::optional<Product> product = conv_as_product(problem);
    if (!product || flops_of(problem) > 2e5) continue;
    const bool writes_windows = problem.conv().pass() == v1::Conv::PASS_DGRAD && problem.conv().filter(0) > 1;
    ++(writes_windows ? by_windows : product->indexing.batch != problem.conv().groups() ? by_images : others);
    EXPECT_TRUE(sums_of(*product) == sums_of(problem)) << problem.text();
  }
  EXPECT_GE(std::min({by_images, by_windows, others}), 10);
}

TEST(TinyConvolutions, EveryFamilyPlansOrRefusesThem) {
  const v1::Device device = test::built_in("h200");
  test::Dice dice(7);
  std::vector<std::string> lines = {"conv n=2 c=8 k=8 size=1x1 filter=1 pad=1 stride=2 pass=dgrad dtype=f16",
                                    "conv n=2 c=8 k=8 size=4x1 filter=3x1 pad=1 stride=1x2 pass=dgrad dtype=f16"};
  while (lines.size() < 3000) {
    const auto pair = [&](int64_t least) { return fmt::format("{}x{}", least + dice.below(3), least + dice.below(3)); };
    const int64_t channels = dice.pick({0, 1, 3, 8, 64});
    lines.push_back(fmt::format(
        "conv n={} c={} k={} groups={} size={} filter={} pad={} stride={} dilation={} {} {} {}", dice.below(3),
        channels, channels, dice.one_in(3) ? std::max<int64_t>(channels, 1) : 1, pair(dice.one_in(8) ? 0 : 1), pair(1),
        pair(0), pair(1), pair(1), dice.pick({"pass=fprop", "pass=dgrad", "pass=dgrad", "pass=wgrad"}),
        dice.pick({"dtype=f16", "dtype=f32 math=tf32"}), dice.pick({"", "layout=nchw", "layout=nchw workspace=0"})));
  }
  int planned = 0;
  for (const std::string& line : lines) {
    const v1::Problem problem = try_or_default([&] { return parse_problem(line); });  // A filter may be too large.
    if (!problem.has_conv() || is_empty(problem)) continue;
    for (const v1::Candidate& candidate : best_of_each_family(problem, device))
      EXPECT_GT(make_plan(problem, device, candidate).launch.steps_size(), 0) << line << " " << candidate.family();
    ++planned;
  }
  EXPECT_GT(planned, 80);
}

TEST(ChannelsFirst, ASmallWorkspaceLimitsTheLaunchesAndThePartialSums) {
  const auto families = [](const std::string& keys) {
    std::vector<std::string> names;
    const v1::Problem problem = parse_problem("conv layout=nchw dtype=f16 " + keys);
    for (const v1::Candidate& best : best_of_each_family(problem, test::built_in("h200")))
      names.push_back(best.family());
    return names;
  };
  const std::string strided = "pass=dgrad n=256 c=64 k=128 size=112x112 filter=3 stride=2 pad=1";
  EXPECT_THAT(families(strided), testing::Contains("hopper_conv_staged"));
  EXPECT_THAT(families(strided + " workspace=4MiB"), testing::Not(testing::Contains("hopper_conv_staged")));
  EXPECT_THAT(families("pass=wgrad n=4 c=512 k=512 groups=512 size=300x300 filter=3 workspace=0"),
              testing::Contains("planes_conv"));
}

TEST(DataGradient, OneStepFillsAllThePixelsThatNoTapReaches) {
  const v1::Device device = test::built_in("h200");
  const auto entries = [&](std::string_view family, const std::string& keys) {
    const v1::Problem problem = parse_problem("conv pass=dgrad n=8 c=64 k=128 dtype=f16 " + keys);
    const Plan plan = make_plan(problem, device, complete(problem, device, family, "stream=0,split=1"));
    std::string names;
    for (const v1::Step& step : plan.launch.steps()) names += step.kernel().entry().substr(8);
    return names;
  };
  EXPECT_EQ(entries("hopper_gemm", "size=40x40 filter=2 stride=4"), "_fill_unreached_hopper_gemm");
  EXPECT_EQ(entries("hopper_gemm", "size=40x40 filter=2 stride=2"), "_hopper_gemm");
  EXPECT_EQ(entries("hopper_gemm", "size=41x40 filter=2 stride=2"), "_fill_unreached_hopper_gemm");
  EXPECT_EQ(entries("hopper_conv", "size=41 filter=2 stride=2"), "_hopper_conv_hopper_conv");
  EXPECT_EQ(entries("hopper_conv", "size=40x40 filter=1 stride=3 pad=1"), "_fill_unreached_hopper_conv");
}

}  // namespace
}  // namespace warptune::kernels
