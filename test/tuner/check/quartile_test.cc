#include "tuner/check/quartile.h"

#include <gtest/gtest.h>

#include <numeric>
#include <vector>

namespace warptune::tuner {
namespace {

/// 1 to 100, and then `count` magnitudes from `first` on.
double quartile_with(size_t count, double first, double step) {
  std::vector<double> magnitudes(100);
  std::iota(magnitudes.begin(), magnitudes.end(), 1);
  for (size_t n = 0; n < count; ++n) magnitudes.push_back(first + step * static_cast<double>(n));
  return lower_quartile_without_mask(magnitudes);
}

TEST(Quartile, LeavesOutAMaskThatIsSetOrAdded) {
  EXPECT_EQ(quartile_with(0, 0, 0), 26);
  EXPECT_EQ(quartile_with(900, 1e9, 0), 26);
  EXPECT_EQ(quartile_with(900, 1e4, 0.01), 26);
}

TEST(Quartile, KeepsValuesThatAreSpreadOrNearTheOthers) {
  EXPECT_EQ(quartile_with(900, 1e6, 1e6), 151e6);
  const std::vector<double> saturated = {0.5, 1, 1, 1, 1, 1, 1, 1};
  EXPECT_EQ(lower_quartile_without_mask(saturated), 1);
}

}  // namespace
}  // namespace warptune::tuner
