// What every strategy promises.
#include "tuner/search/strategy/strategy.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>
#include <string>

#include "test/throws_error.h"
#include "test/tuner/strategy/searches.h"

namespace warptune::strategy {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Truly;
using testing::UnorderedElementsAre;

size_t distinct(const std::vector<Point>& points) { return std::set(points.begin(), points.end()).size(); }

class AnyStrategy : public testing::TestWithParam<std::string> {
 protected:
  static std::vector<Point> asked(const Domain& space, size_t trials, uint64_t seed = 0, size_t in_flight = 1) {
    return run_search(*make_optimizer(parse_strategy(GetParam()), space, seed), bowl(2), trials, in_flight);
  }
};

TEST_P(AnyStrategy, VisitsEachAllowedPointOnceAndThenEnds) {
  Domain space = cube(3, 6);
  space.allows = [](const Point& point) { return (point[0] + point[1] + point[2]) % 2 == 0; };
  for (const size_t in_flight : {1, 16, 1000}) {
    const std::vector<Point> points = asked(space, 1000, 0, in_flight);
    EXPECT_EQ(points.size(), 108);
    EXPECT_EQ(distinct(points), 108);
    EXPECT_THAT(points, Each(Truly(space.allows)));
  }
}

TEST_P(AnyStrategy, KeepsToTheListedPoints) {
  Domain space = cube(9, 10);
  space.allows = nullptr;
  for (int i = 0; i < 30; ++i) space.listed.push_back({i % 10, i / 10, 0, 0, 0, 0, 0, 0, 9});
  EXPECT_THAT(asked(space, 100), testing::UnorderedElementsAreArray(space.listed));
}

TEST_P(AnyStrategy, ASpaceMayHaveOnePointOrNone) {
  EXPECT_THAT(asked(cube(0, 0), 5), ElementsAre(Point{}));
  EXPECT_THAT(asked(cube(2, 1), 5), ElementsAre(Point{0, 0}));
  EXPECT_THAT(asked(cube(2, 0), 5), IsEmpty());
  for (Domain space : {cube(0, 0), cube(3, 4), cube(12, 10)}) {
    space.allows = [](const Point&) { return false; };
    EXPECT_THAT(asked(space, 5), IsEmpty());
  }
}

TEST_P(AnyStrategy, FindsAllOfTheFewAllowedPointsOfALargeSpace) {
  Domain space = cube(6, 10);
  space.allows = [](const Point& p) { return p[0] == p[1] && p[1] == p[2] && p[3] == p[4] && p[4] == p[5]; };
  const std::vector<Point> points = asked(space, 1000, 0, 16);
  EXPECT_EQ(points.size(), 100);
  EXPECT_EQ(distinct(points), 100);
}

TEST_P(AnyStrategy, SamplesSpacesThatCannotBeListedOrCounted) {
  for (Domain space : {cube(9, 10), cube(40, 10), cube(3, 10000)}) {
    int looked_at = 0;
    space.allows = [&](const Point& point) {
      ++looked_at;
      return point.back() % 3 == 1;
    };
    const std::vector<Point> points = asked(space, 40);
    EXPECT_LT(looked_at, 100000);
    EXPECT_EQ(distinct(points), 40);
    EXPECT_THAT(points, Each(Truly(space.allows)));
  }
}

TEST_P(AnyStrategy, GetsPastAHugeStretchThatIsNotAllowed) {
  Domain space = cube(12, 10);
  space.allows = [](const Point& point) { return point[0] == 9; };
  EXPECT_EQ(distinct(asked(space, 20)), 20);
}

TEST_P(AnyStrategy, OffersTheUsableHintsFirst) {
  Domain space = cube(2, 9);
  space.allows = [](const Point& point) { return point[0] != 5; };
  const auto optimizer = make_optimizer(parse_strategy(GetParam()), space, 0,
                                        {{8, 8}, {5, 1}, {8, 8}, {9, 0}, {-1, 0}, {1}, {4, 4}, {3, 7}});
  optimizer->tell({4, 4}, 1.0);
  EXPECT_THAT(run_search(*optimizer, bowl(0), 2), ElementsAre(Point{8, 8}, Point{3, 7}));
}

TEST_P(AnyStrategy, DoesNotOfferWhatItWasTold) {
  const auto optimizer = make_optimizer(parse_strategy(GetParam()), cube(1, 12));
  for (int i = 0; i < 8; ++i) optimizer->tell({i}, i % 2 == 0 ? std::optional(1.0 + i) : std::nullopt);
  optimizer->tell({0}, 2.0);
  optimizer->tell({8}, std::nan(""));
  optimizer->tell({12}, 1.0);
  optimizer->tell({9, 9}, 1.0);
  EXPECT_THAT(run_search(*optimizer, bowl(0), 10), UnorderedElementsAre(Point{9}, Point{10}, Point{11}));
}

TEST_P(AnyStrategy, GoesOnWhenAllPointsFailOrCostTheSame) {
  for (const std::optional<double> cost : {std::optional<double>(), std::optional(3.0)}) {
    const auto optimizer = make_optimizer(parse_strategy(GetParam()), cube(3, 4));
    EXPECT_EQ(distinct(run_search(*optimizer, [&](const Point&) { return cost; }, 100, 4)), 64);
  }
}

TEST_P(AnyStrategy, RepeatsItselfForOneSeed) {
  EXPECT_EQ(asked(cube(9, 10), 40, 1, 4), asked(cube(9, 10), 40, 1, 4));
  EXPECT_EQ(asked(cube(9, 10), 5, 1) == asked(cube(9, 10), 5, 2), GetParam() == "exhaustive");
}

INSTANTIATE_TEST_SUITE_P(Strategies, AnyStrategy, testing::Values("guided", "random", "exhaustive"),
                         [](const auto& name) { return name.param; });

TEST(Exhaustive, WalksInOrder) {
  EXPECT_THAT(run_search(*make_optimizer(Strategy::kExhaustive, cube(2, 2)), bowl(0), 9),
              ElementsAre(Point{0, 0}, Point{0, 1}, Point{1, 0}, Point{1, 1}));
}

TEST(RandomSearch, StartsAnywhereAlike) {
  std::vector<int> firsts(10);
  for (uint64_t seed = 0; seed < 2000; ++seed)
    ++firsts[make_optimizer(Strategy::kRandom, cube(1, 10), seed)->ask()->at(0)];
  EXPECT_THAT(firsts, Each(testing::AllOf(testing::Gt(140), testing::Lt(260))));
}

TEST(ParseStrategy, NamesTheChoices) {
  EXPECT_THAT([] { make_optimizer(parse_strategy("luck"), cube(1, 2)); },
              test::throws_error(Code::kInvalidArgument, "'luck'; use guided, random or exhaustive"));
  EXPECT_EQ(run_search(*make_optimizer(parse_strategy(""), cube(4, 9)), bowl(2), 20),
            run_search(*make_optimizer(Strategy::kGuided, cube(4, 9)), bowl(2), 20));
}

}  // namespace
}  // namespace warptune::strategy
