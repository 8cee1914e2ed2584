#include "tuner/bench/expert_data.h"

#include <gmock/gmock.h>

#include <set>

#include "core/problem/problem.h"
#include "tuner/check/mixture.h"

namespace warptune::tuner {
namespace {

using testing::ElementsAre;

constexpr int64_t kTokens = 64, kTop = 4, kExperts = 16;
const char* const kLayer = "moe tokens=64 experts=16 top=4 hidden=8 inner=8 dtype=f16";

/// For each token, the distinct numbers among its routes.
std::vector<std::set<int64_t>> experts_of_tokens(const ExpertData& data) {
  std::vector<std::set<int64_t>> experts(kTokens);
  for (int64_t entry = 0; const int64_t expert : data.indices) experts[entry++ / kTop].insert(expert);
  return experts;
}

TEST(ExpertData, TheTimedRoutesAreThoseOfARouter) {
  const ExpertData data(parse_problem(kLayer), 0);
  EXPECT_THAT(experts_of_tokens(data), testing::Each(testing::SizeIs(kTop)));
  EXPECT_THAT(data.indices, testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(kExperts))));
}

TEST(ExpertData, EveryOtherSeedIsHostileInAllWays) {
  for (uint64_t seed = 1; seed < 50; ++seed) {
    const ExpertData data(parse_problem(kLayer), seed);
    EXPECT_THAT(data.sizes, testing::Contains(0));
    const int64_t crowded = std::ranges::max_element(data.sizes) - data.sizes.begin();
    EXPECT_THAT(experts_of_tokens(data), testing::Each(testing::Contains(crowded)));
    EXPECT_GT(data.sizes[crowded], kTokens) << "no token names it twice";
    EXPECT_THAT(data.indices, testing::IsSupersetOf({int64_t{-1}, kExperts}));
  }
}

TEST(ExpertData, HostileEndsLeaveRowsAfterTheLastGroup) {
  const ExpertData data(parse_problem("grouped m=300 n=8 k=8 experts=9 dtype=f16"), 1);
  EXPECT_TRUE(std::ranges::is_sorted(data.indices));
  EXPECT_LT(data.indices.back(), 300);
}

TEST(SortedRoutes, LeaveOutAbsentExpertsAndUnwantedTokens) {
  const std::vector<int64_t> routes = {2, 0, -1, 2, 1, 1, 0, 3};
  const SortedRoutes sorted(routes, 2, 3, {true, true, false, true});
  EXPECT_THAT(sorted.ends, ElementsAre(2, 2, 4));
  EXPECT_THAT(sorted.token_of_row, ElementsAre(0, 3, 0, 1));
  EXPECT_THAT(sorted.row_of_entry, ElementsAre(2, 0, -1, 3, -1, -1, 1, -1));
}

}  // namespace
}  // namespace warptune::tuner
