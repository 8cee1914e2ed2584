#include "tuner/search/strategy/history.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace warptune::strategy {
namespace {

constexpr double kFailedCost = std::numeric_limits<double>::infinity();

void standardize(std::vector<TrainingPoint>& samples) {
  const auto count = static_cast<double>(samples.size());
  double mean = 0;
  for (const TrainingPoint& sample : samples) mean += sample.loss / count;
  double variance = 1e-9;
  for (const TrainingPoint& sample : samples) variance += (sample.loss - mean) * (sample.loss - mean) / count;
  for (TrainingPoint& sample : samples) sample.loss = static_cast<float>((sample.loss - mean) / std::sqrt(variance));
}

}  // namespace

void History::add(const Point& point, std::optional<double> cost) {
  Observation trial{.point = point, .cost = cost && *cost > 0 ? *cost : kFailedCost};
  const auto position = std::ranges::upper_bound(trials_, trial.cost, {}, &Observation::cost);
  trials_.insert(position, std::move(trial));
}

bool History::has_success() const { return !trials_.empty() && trials_.front().cost < kFailedCost; }

// Ranks make a cliff no steeper than a slope. Their root spreads the good ones out, which are the ones to tell apart.
float History::loss_of(double cost) const {
  const auto ties = std::ranges::equal_range(trials_, cost, {}, &Observation::cost);
  const double rank = static_cast<double>(ties.begin() - trials_.begin()) + static_cast<double>(ties.size()) / 2;
  return static_cast<float>(std::sqrt(rank / static_cast<double>(size())));
}

std::vector<TrainingPoint> History::subsample(size_t count, Random& random) const {
  std::vector<TrainingPoint> samples;
  for (size_t i = 0; i < size(); ++i) {
    if (i >= count / 2 && random.below(size() - i) >= count - samples.size()) continue;
    samples.push_back({.point = &trials_[i].point, .loss = loss_of(trials_[i].cost)});
  }
  standardize(samples);
  return samples;
}

}  // namespace warptune::strategy
