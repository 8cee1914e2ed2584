// What the default strategy learns, and how long it takes.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <ctime>
#include <filesystem>

#include "core/base/environment.h"
#include "test/tuner/strategy/searches.h"
#include "tuner/search/space_file/space_file.h"

namespace warptune::strategy {
namespace {

template <class Figure>
double median_over_seeds(const Figure& figure) {
  std::vector<double> figures;
  for (uint64_t seed = 0; seed < 7; ++seed) figures.push_back(figure(seed));
  std::ranges::sort(figures);
  return figures[figures.size() / 2];
}

double median_best(const char* name, const Domain& space, const Cost& cost, size_t trials, size_t in_flight = 1) {
  return median_over_seeds([&](uint64_t seed) {
    return least_cost(run_search(*make_optimizer(parse_strategy(name), space, seed), cost, trials, in_flight), cost);
  });
}

TEST(Guided, DescendsInASpaceOfABillionPoints) {
  EXPECT_GT(median_best("random", cube(9, 10), bowl(6), 150), 15);
  EXPECT_LE(median_best("guided", cube(9, 10), bowl(6), 150), 2);
  EXPECT_LE(median_best("guided", cube(9, 10), bowl(6), 200, 16), 3);
}

TEST(Guided, DescendsWhereOnePointInTenThousandIsAllowed) {
  Domain space = cube(9, 10);
  space.allows = [](const Point& p) { return p[0] == p[1] && p[2] == p[3] && p[4] == p[5] && p[6] == p[7]; };
  EXPECT_LE(median_best("guided", space, bowl(6), 100), 3);
}

TEST(Guided, ClosesInOnALongAxisInAnyOrder) {
  Domain space = cube(2, 5000);
  for (Axis& axis : space.axes) {
    for (size_t i = 0; i < axis.values.size(); ++i) axis.values[i] = static_cast<double>(1 + i * 1237 % 5000);
  }
  const Cost cost = [&](const Point& point) {
    return 1 + std::abs(space.axes[0].values[point[0]] - 1777) + std::abs(space.axes[1].values[point[1]] - 3333);
  };
  EXPECT_LT(median_best("guided", space, cost, 100), median_best("random", space, cost, 100) / 4);
}

TEST(Guided, LearnsChoicesThatHaveNoOrder) {
  Domain space = cube(6, 6);
  for (Axis& axis : space.axes) axis.is_numeric = false;
  const Cost cost = [](const Point& point) {
    double sum = 1;
    for (size_t a = 0; a < point.size(); ++a) sum += static_cast<double>((point[a] * 5 + a) % 6);
    return sum;
  };
  EXPECT_LE(median_best("guided", space, cost, 100), 2);
}

TEST(Guided, LearnsThatPowersOfTwoAreFast) {
  const Cost cost = [](const Point& point) {
    double sum = 1;
    for (const int index : point)
      sum += (std::has_single_bit(index + 1U) ? 0 : 2) + std::abs(std::log2((index + 1) / 16.0));
    return sum;
  };
  EXPECT_EQ(median_best("guided", cube(4, 48), cost, 100), 1);
}

TEST(Guided, KeepsAwayFromFailures) {
  const Cost cost = [](const Point& point) { return point[0] + point[1] > 6 ? std::nullopt : bowl(2)(point); };
  const auto failures = [&](const char* name) {
    return median_over_seeds([&](uint64_t seed) {
      const std::vector<Point> points = run_search(*make_optimizer(parse_strategy(name), cube(6, 10), seed), cost, 100);
      return static_cast<double>(std::ranges::count(points, std::optional<double>(), cost));
    });
  };
  EXPECT_LT(failures("guided"), failures("random") / 3);
}

TEST(Guided, GainsFromAHintNearTheBest) {
  const auto best = [](const std::vector<Point>& hints) {
    return median_over_seeds([&](uint64_t seed) {
      const auto optimizer = make_optimizer(Strategy::kGuided, cube(9, 10), seed, hints);
      return least_cost(run_search(*optimizer, bowl(6), 40), bowl(6));
    });
  };
  const Point hint{6, 6, 6, 6, 9, 6, 6, 6, 6};
  EXPECT_LT(best({hint}), *bowl(6)(hint) / 2);
  EXPECT_LT(best({hint}), best({}));
}

TEST(Guided, GoesOnFromEarlierTrials) {
  const std::vector<Point> earlier = run_search(*make_optimizer(Strategy::kRandom, cube(9, 10), 99), bowl(6), 1000);
  const auto optimizer = make_optimizer(Strategy::kGuided, cube(9, 10));
  for (const Point& point : earlier) optimizer->tell(point, bowl(6)(point));
  EXPECT_LT(least_cost(run_search(*optimizer, bowl(6), 20), bowl(6)), least_cost(earlier, bowl(6)) / 2);
}

TEST(Guided, ChoosesWithinTenMillisecondsAfterThousandsOfTrials) {
  constexpr int kChoices = 50;
  for (const Domain& space : {cube(9, 10), cube(30, 12), cube(4, 2000)}) {
    const auto optimizer = make_optimizer(Strategy::kGuided, space);
    for (const Point& point : run_search(*make_optimizer(Strategy::kRandom, space, 99), bowl(6), 5000)) {
      optimizer->tell(point, bowl(6)(point));
    }
    // Processor time, and the best of three, because a busy host stretches even that.
    double milliseconds = std::numeric_limits<double>::infinity();
    for (int round = 0; round < 3; ++round) {
      const std::clock_t start = std::clock();
      ASSERT_EQ(run_search(*optimizer, bowl(6), kChoices, 16).size(), kChoices);
      milliseconds =
          std::min(milliseconds, 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kChoices);
    }
    RecordProperty("ms_with_" + std::to_string(space.axes.size()) + "_axes", std::to_string(milliseconds));
    EXPECT_LT(milliseconds, 10);
  }
}

/// WARPTUNE_WORKLOADS names the folder that holds spaces/, which is not part of this project.
TEST(Guided, NearsTheOptimumOfRecordedSpacesInAHundredTrials) {
  const std::filesystem::path folder = environment_variable("WARPTUNE_WORKLOADS") + "/spaces";
  if (!std::filesystem::is_directory(folder)) GTEST_SKIP() << "WARPTUNE_WORKLOADS has no spaces/";
  std::vector<double> scores;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const SpaceFile file = read_space_file(entry.path());
    const Cost cost = [&](const Point& point) { return file.time_ms.at(point); };
    scores.push_back(least_cost(file.space.listed, cost) / median_best("guided", file.space, cost, 100));
  }
  EXPECT_GT(std::reduce(scores.begin(), scores.end()) / static_cast<double>(scores.size()), 0.95);
}

}  // namespace
}  // namespace warptune::strategy
