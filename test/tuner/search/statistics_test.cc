#include "tuner/search/statistics.h"

#include <gmock/gmock.h>

#include <numeric>
#include <random>
#include <vector>

namespace warptune::tuner {
namespace {

/// `count` down to 1, so that a value is its own rank.
std::vector<double> ranks(size_t count) {
  std::vector<double> values(count);
  std::iota(values.rbegin(), values.rend(), 1.0);
  return values;
}

std::pair<double, double> interval_of(const std::vector<double>& samples) {
  const v1::Timing timing = timing_of(samples);
  return {timing.low_us(), timing.high_us()};
}

TEST(Statistics, MedianIgnoresAnOutlier) {
  EXPECT_EQ(median_of(std::vector{7.0}), 7);
  EXPECT_EQ(median_of(std::vector{900.0, 2.0, 3.0}), 3);
  EXPECT_EQ(median_of(std::vector{4.0, 900.0, 1.0, 2.0}), 3);
}

TEST(Statistics, TimingKeepsTheSamplesInTheirOrder) {
  const v1::Timing timing = timing_of(ranks(3));
  EXPECT_EQ(timing.median_us(), 2);
  EXPECT_THAT(timing.samples_us(), testing::ElementsAre(3, 2, 1));
}

TEST(Statistics, IntervalOfFewSamplesIsTheirRange) {
  for (size_t count = 1; count <= 8; ++count) EXPECT_THAT(interval_of(ranks(count)), testing::Pair(1, count));
}

TEST(Statistics, IntervalHasTheRanksOfTheSignTest) {
  EXPECT_THAT(interval_of(ranks(9)), testing::Pair(2, 8));
  EXPECT_THAT(interval_of(ranks(11)), testing::Pair(2, 10));
  EXPECT_THAT(interval_of(ranks(20)), testing::Pair(6, 15));
  EXPECT_THAT(interval_of(ranks(100)), testing::Pair(40, 61));
}

TEST(Statistics, IntervalCoversTheMedianOfSkewedTimes) {
  constexpr int kRuns = 2000;
  std::mt19937 random(1);
  std::lognormal_distribution<double> time;  // Its median is 1.
  int covered = 0;
  for (int run = 0; run < kRuns; ++run) {
    std::vector<double> samples(20);
    for (double& sample : samples) sample = time(random);
    const auto [low, high] = interval_of(samples);
    if (low <= 1 && 1 <= high) ++covered;
  }
  EXPECT_NEAR(covered, 0.96 * kRuns, 0.015 * kRuns);
}

TEST(Statistics, IntervalsThatTouchOverlap) {
  const v1::Timing middle = timing_of(std::vector{2.0, 3.0});
  for (const auto& [other, overlaps] : {std::pair(std::vector{1.0, 2.0}, true), std::pair(std::vector{1.0, 9.0}, true),
                                        std::pair(std::vector{3.1, 4.0}, false)}) {
    EXPECT_EQ(intervals_overlap(middle, timing_of(other)), overlaps);
    EXPECT_EQ(intervals_overlap(timing_of(other), middle), overlaps);
  }
}

}  // namespace
}  // namespace warptune::tuner
