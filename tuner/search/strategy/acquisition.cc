#include "tuner/search/strategy/acquisition.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

namespace warptune::strategy {
namespace {

/// How far below `best` the loss is expected to come out, counting all above it as zero.
double expected_improvement(GaussianProcess::Prediction prediction, float best) {
  const double z = (best - prediction.mean) / prediction.deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const double improvement = prediction.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
  return std::isnan(improvement) ? 0 : improvement;
}

}  // namespace

bool Acquisition::consider(const Point& point) {
  if (!untried_.is_untried(point)) return false;
  const auto [stored, is_new] = considered_.insert(point);
  if (is_new)
    estimated_.push_back({.point = &*stored, .improvement = expected_improvement(model_.estimate(point), best_)});
  return is_new;
}

void Acquisition::assess(size_t count) {
  std::ranges::stable_sort(estimated_, std::greater(), &ScoredPoint::improvement);
  std::vector<const Point*> points;
  for (size_t i = 0; i < std::min(count, estimated_.size()); ++i) points.push_back(estimated_[i].point);
  estimated_.clear();

  const std::vector<GaussianProcess::Prediction> predictions = model_.predict(points);
  for (size_t i = 0; i < points.size(); ++i) {
    assessed_.push_back({.point = points[i], .improvement = expected_improvement(predictions[i], best_)});
  }
  std::ranges::stable_sort(assessed_, std::greater(), &ScoredPoint::improvement);
}

std::vector<Point> Acquisition::best_points(size_t count) const {
  std::vector<Point> points;
  for (size_t i = 0; i < std::min(count, assessed_.size()); ++i) points.push_back(*assessed_[i].point);
  return points;
}

}  // namespace warptune::strategy
