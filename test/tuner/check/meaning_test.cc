#include "tuner/check/meaning.h"

#include <gmock/gmock.h>

#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

TEST(Meaning, ReachesTheRowsOfTablesThroughTheirIndices) {
  const v1::Problem problem = parse_problem(
      "conv n=2 c=4 k=6 groups=2 size=3 filter=2 pad=1 gather=9 scatter=20 dtype=f16 x.strides=10x2 y_index.dtype=i64");
  std::array<int32_t, 6> x_index = {5, -1, 8, 9, 0, 3};
  std::array<int64_t, 8> y_index = {7, 19, 20, -1, int64_t{1} << 32, 0, 1, 2};
  const std::array<void*, 5> tensors = {nullptr, nullptr, nullptr, x_index.data(), y_index.data()};
  const Meaning meaning(problem);

  // A row is an output pixel, and the columns run over a group's channels, then the taps.
  const reference::Matrices x = meaning.left(tensors);
  EXPECT_EQ(x.offset_of({0, 0, 0}), -1);  // Padding.
  EXPECT_EQ(x.offset_of({0, 0, 2}), 50);
  EXPECT_EQ(x.offset_of({1, 1, 1}), 50 + 3 * 2);
  EXPECT_EQ(x.offset_of({0, 1, 2}), -1);
  EXPECT_EQ(x.offset_of({0, 5, 0}), -1);
  EXPECT_EQ(x.offset_of({0, 6, 3}), 30 + 2);

  const reference::Matrices y = meaning.indexed(tensors, "y", coordinates_of(problem));
  std::vector<int64_t> offsets(y_index.size());
  for (int64_t row = 0; int64_t& offset : offsets) offset = y.offset_of({1, row++, 2});
  EXPECT_THAT(offsets, testing::ElementsAre(7 * 6 + 5, 19 * 6 + 5, -1, -1, -1, 5, 11, 17));
}

}  // namespace
}  // namespace warptune::tuner
