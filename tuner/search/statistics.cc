#include "tuner/search/statistics.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace warptune::tuner {
namespace {

/// The most samples that can be cut from each end while the rest still cover the true median 95% of the time.
size_t trimmed_per_side(size_t count) {
  double chance = std::pow(0.5, count);  // That exactly `below` samples lie under the median.
  double tail = chance;
  size_t below = 0;
  for (; 2 * (below + 1) < count; ++below) {
    chance *= static_cast<double>(count - below) / static_cast<double>(below + 1);
    tail += chance;
    if (tail > 0.025) break;
  }
  return below;
}

std::vector<double> sorted(std::span<const double> samples) {
  std::vector<double> copy(samples.begin(), samples.end());
  std::ranges::sort(copy);
  return copy;
}

}  // namespace

double median_of(std::span<const double> samples) {
  const std::vector<double> ranked = sorted(samples);
  return (ranked[(ranked.size() - 1) / 2] + ranked[ranked.size() / 2]) / 2;
}

v1::Timing timing_of(std::span<const double> samples) {
  const std::vector<double> ranked = sorted(samples);
  const size_t trimmed = trimmed_per_side(ranked.size());
  v1::Timing timing;
  timing.set_median_us(median_of(ranked));
  timing.set_low_us(ranked[trimmed]);
  timing.set_high_us(ranked[ranked.size() - 1 - trimmed]);
  timing.mutable_samples_us()->Add(samples.begin(), samples.end());
  return timing;
}

bool is_clear_gain(const v1::Timing& challenger, const v1::Timing& holder) {
  constexpr double kDrift = 1.01;
  return challenger.median_us() * kDrift < holder.median_us() && !intervals_overlap(challenger, holder);
}

bool intervals_overlap(const v1::Timing& a, const v1::Timing& b) {
  return a.low_us() <= b.high_us() && b.low_us() <= a.high_us();
}

}  // namespace warptune::tuner
