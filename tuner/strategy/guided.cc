#include "tuner/strategy/guided.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "tuner/strategy/likeness.h"
#include "tuner/strategy/model.h"
#include "tuner/strategy/random.h"

namespace warptune::strategy {
namespace {

constexpr double kFailed = std::numeric_limits<double>::infinity();

struct Trial {
  Point point;
  double cost = kFailed;
};

struct Prospect {
  Point point;
  float promise = 0;
};

/// How far below `best` the loss is expected to come out, counting all above it as zero.
float expected_improvement(Model::Forecast forecast, float best) {
  const double z = (best - forecast.mean) / forecast.deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return static_cast<float>(forecast.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density));
}

void keep_most_promising(std::vector<Prospect>& prospects, size_t count) {
  std::ranges::stable_sort(prospects, std::greater(), &Prospect::promise);
  if (prospects.size() > count) prospects.resize(count);
}

class Guided final : public Strategy {
 public:
  Guided(Domain domain, uint64_t seed) : domain_(std::move(domain)), model_(domain_.axes()), random_(~seed) {
    for (size_t a = 0; a < domain_.axes().size(); ++a) {
      if (domain_.axes()[a].values.size() > 1) varying_.push_back(a);
    }
  }

  std::optional<Point> ask() override {
    std::optional<Point> point = domain_.next_hint();
    if (!point && trials_.size() >= 8 && trials_.front().cost != kFailed) point = most_promising();
    if (!point) point = any_point();
    if (!point) return std::nullopt;
    domain_.take(*point);
    pending_.push_back(*point);
    if (pending_.size() > 32) pending_.erase(pending_.begin());
    return point;
  }

  void tell(const Point& point, std::optional<double> cost) override {
    if (!domain_.contains(point)) return;
    domain_.take(point);
    std::erase(pending_, point);
    Trial trial{.point = point, .cost = cost && *cost > 0 ? *cost : kFailed};
    trials_.insert(std::ranges::upper_bound(trials_, trial.cost, {}, &Trial::cost), std::move(trial));
    ++untaught_;
  }

 private:
  std::optional<Point> any_point() {
    while (!found_.empty()) {
      Point point = std::move(found_.back());
      found_.pop_back();
      if (domain_.is_open(point)) return point;
    }
    return domain_.next_shuffled();
  }

  /// At most `count` trials: the best, and a draw from the rest. Their losses come from their ranks.
  std::vector<Sample> samples(size_t count) {
    std::vector<Sample> chosen;
    const size_t n = trials_.size();
    for (size_t i = 0; i < n; ++i) {
      if (i >= count / 2 && random_.below(n - i) >= count - chosen.size()) continue;
      const auto ties = std::ranges::equal_range(trials_, trials_[i].cost, {}, &Trial::cost);
      const double rank = static_cast<double>(ties.begin() - trials_.begin()) + static_cast<double>(ties.size()) / 2;
      const double q = rank / n;
      double loss = std::pow(q, 0.5F);
      chosen.push_back({.point = &trials_[i].point, .loss = static_cast<float>(loss)});
    }
    float mean = 0, square = 1e-12F;
    for (const Sample& sample : chosen) mean += sample.loss / chosen.size();
    for (const Sample& sample : chosen) square += (sample.loss - mean) * (sample.loss - mean) / chosen.size();
    for (Sample& sample : chosen) sample.loss = (sample.loss - mean) / std::sqrt(square);
    return chosen;
  }

  void consider(const Point& point) {
    if (!domain_.is_open(point) || !considered_.insert(point).second) return;
    glanced_.push_back({point, expected_improvement(model_.glance(point), best_)});
  }

  void consider_neighbours(Point point) {
    for (const size_t a : varying_) {
      const int own = point[a];
      const size_t count = domain_.axes()[a].values.size();
      for (size_t i = 0; i < std::min<size_t>(count, 32); ++i) {
        point[a] = static_cast<int>(count <= 32 ? i : random_.below(count));
        if (point[a] != own) consider(point);
      }
      point[a] = own;
    }
  }

  void assess(size_t count) {
    keep_most_promising(glanced_, count);
    std::vector<const Point*> points;
    for (const Prospect& prospect : glanced_) points.push_back(&prospect.point);
    const std::vector<Model::Forecast> forecasts = model_.forecast(points);
    for (size_t i = 0; i < glanced_.size(); ++i) {
      assessed_.push_back({std::move(glanced_[i].point), expected_improvement(forecasts[i], best_)});
    }
    glanced_.clear();
    keep_most_promising(assessed_, 16);
  }

  std::optional<Point> most_promising() {
    if (varying_.empty()) return std::nullopt;
    const size_t n = trials_.size();
    if (untaught_ > n / 64) {
      for (int i = 0; i < (n < 40 ? 3 : 1); ++i) model_.learn(samples(128));
      untaught_ = 0;
    }
    const std::vector<Sample> basis = samples(256);
    model_.condition(basis, pending_);
    best_ = basis.front().loss;

    considered_.clear();
    for (const Prospect& prospect : std::exchange(assessed_, {})) consider(prospect.point);
    consider_neighbours(trials_.front().point);
    for (int i = 0; i < 150; ++i) {
      Point point = trials_[random_.below(1 + random_.below(std::min<size_t>(n, 16)))].point;
      for (size_t changes = 1 + random_.below(3); changes > 0; --changes) {
        const size_t a = varying_[random_.below(varying_.size())];
        point[a] = static_cast<int>(random_.below(domain_.axes()[a].values.size()));
      }
      consider(point);
    }
    if (domain_.listed().empty()) {
      for (int i = 0; i < 128; ++i) {
        if (std::optional<Point> point = domain_.next_shuffled(8)) found_.push_back(std::move(*point));
      }
    }
    const std::vector<Point>& pool = domain_.listed().empty() ? found_ : domain_.listed();
    for (int i = 0; i < 128 && !pool.empty(); ++i) consider(pool[random_.below(pool.size())]);
    assess(64);
    for (int round = 0; round < 2 && !assessed_.empty(); ++round) {
      consider_neighbours(assessed_.front().point);
      assess(16);
    }
    if (assessed_.empty()) return std::nullopt;
    return assessed_.front().point;
  }

  Domain domain_;
  Model model_;
  Random random_;
  std::vector<size_t> varying_;
  std::vector<Trial> trials_;  ///< The best first.
  std::vector<Point> pending_;
  std::vector<Point> found_;
  size_t untaught_ = 0;
  float best_ = 0;
  PointSet considered_;
  std::vector<Prospect> glanced_, assessed_;
};

}  // namespace

std::unique_ptr<Strategy> make_guided(Domain domain, uint64_t seed) {
  return std::make_unique<Guided>(std::move(domain), seed);
}

}  // namespace warptune::strategy
