#include "tuner/search/strategy/shortlist.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

namespace warptune::strategy {
namespace {

/// How far below `best` the loss is expected to come out, counting all above it as zero.
double expected_improvement(Model::Forecast forecast, float best) {
  const double z = (best - forecast.mean) / forecast.deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const double improvement = forecast.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
  return std::isnan(improvement) ? 0 : improvement;
}

}  // namespace

bool Shortlist::offer(const Point& point) {
  if (!domain_.is_open(point)) return false;
  const auto [stored, is_new] = offered_.insert(point);
  if (is_new) glanced_.push_back({.point = &*stored, .improvement = expected_improvement(model_.glance(point), best_)});
  return is_new;
}

void Shortlist::assess(size_t count) {
  std::ranges::stable_sort(glanced_, std::greater(), &Prospect::improvement);
  std::vector<const Point*> points;
  for (size_t i = 0; i < std::min(count, glanced_.size()); ++i) points.push_back(glanced_[i].point);
  glanced_.clear();

  const std::vector<Model::Forecast> forecasts = model_.forecast(points);
  for (size_t i = 0; i < points.size(); ++i) {
    assessed_.push_back({.point = points[i], .improvement = expected_improvement(forecasts[i], best_)});
  }
  std::ranges::stable_sort(assessed_, std::greater(), &Prospect::improvement);
}

std::vector<Point> Shortlist::leaders(size_t count) const {
  std::vector<Point> points;
  for (size_t i = 0; i < std::min(count, assessed_.size()); ++i) points.push_back(*assessed_[i].point);
  return points;
}

}  // namespace warptune::strategy
