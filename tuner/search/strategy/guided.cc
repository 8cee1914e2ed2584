#include "tuner/search/strategy/guided.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numbers>
#include <utility>

#include "tuner/search/strategy/gaussian_process.h"
#include "tuner/search/strategy/history.h"
#include "tuner/search/strategy/moves.h"
#include "tuner/search/strategy/random.h"

namespace warptune::strategy {
namespace {

// The model takes over once this many points are told or pending, and that many are told.
constexpr size_t kInitialPoints = 8;
constexpr size_t kInitialCosts = 3;

// These bound the time of one choice, however long the search and however large the space.
constexpr size_t kMostLearntFrom = 128;
constexpr size_t kMostPredictedFrom = 256;
constexpr size_t kMostPending = 32;
constexpr size_t kMostNeighbours = 128;
constexpr int kMutants = 96;
constexpr int kMutantAttempts = 768;
constexpr int kRandomPoints = 128;
constexpr int kMissesPerRandomPoint = 8;
constexpr size_t kMostRandomPointsKept = 8192;
constexpr size_t kAssessed = 64;
constexpr size_t kBestPoints = 16;
constexpr int kClimbs = 2;

/// How far below `best` the loss is expected to come out, counting all above it as zero.
double expected_improvement(GaussianProcess::Prediction prediction, float best) {
  const double z = (best - prediction.mean) / prediction.deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  const double improvement = prediction.deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
  return std::isnan(improvement) ? 0 : improvement;
}

/// Ranks the points for one trial by their expected improvement on the best.
class Acquisition {
 public:
  /// `untried` and `model` must outlive it, and must not change meanwhile.
  Acquisition(const UntriedPoints& untried, GaussianProcess& model, float best_loss)
      : untried_(untried), model_(model), best_(best_loss) {}

  /// Scores the point by a quick estimate. Returns false instead if the point is not untried, or was considered before.
  bool consider(const Point& point) {
    if (!untried_.is_untried(point)) return false;
    const auto [stored, is_new] = considered_.insert(point);
    if (is_new) estimated_.emplace(expected_improvement(model_.estimate(point), best_), &*stored);
    return is_new;
  }

  /// Scores exactly the `count` points that looked best among those considered since the last call, and forgets the
  /// others. Returns the most promising of all that it has assessed so far.
  std::vector<Point> assess(size_t count) {
    std::vector<const Point*> points;
    for (const auto& [improvement, point] : estimated_) {
      if (points.size() < count) points.push_back(point);
    }
    estimated_.clear();
    const std::vector<GaussianProcess::Prediction> predictions = model_.predict(points);
    for (size_t i = 0; i < points.size(); ++i)
      assessed_.emplace(expected_improvement(predictions[i], best_), points[i]);

    std::vector<Point> best;
    for (const auto& [improvement, point] : assessed_) {
      if (best.size() < kBestPoints) best.push_back(*point);
    }
    return best;
  }

 private:
  const UntriedPoints& untried_;
  GaussianProcess& model_;
  const float best_;
  PointSet considered_;
  /// By falling improvement. Of equal ones, the earlier comes first.
  std::multimap<double, const Point*, std::greater<>> estimated_, assessed_;
};

class Guided final : public Optimizer {
 public:
  Guided(UntriedPoints untried, uint64_t seed)
      : untried_(std::move(untried)), moves_(untried_.axes()), model_(untried_.axes()), random_(~seed) {}

  std::optional<Point> ask() override {
    std::optional<Point> point = untried_.next_hint();
    if (!point && can_predict()) point = most_promising();
    if (!point) point = any_point();
    if (!point) return std::nullopt;
    untried_.take(*point);
    if (pending_.size() == kMostPending) pending_.erase(pending_.begin());
    pending_.push_back(*point);
    return point;
  }

  void tell(const Point& point, std::optional<double> cost) override {
    if (!untried_.contains(point)) return;
    untried_.take(point);
    std::erase(pending_, point);
    history_.add(point, cost);
  }

 private:
  [[nodiscard]] bool can_predict() const {
    return history_.has_success() && history_.size() >= kInitialCosts &&
           history_.size() + pending_.size() >= kInitialPoints;
  }

  std::optional<Point> any_point() {
    while (!random_points_.empty()) {
      Point point = std::move(random_points_.back());
      random_points_.pop_back();
      if (untried_.is_untried(point)) return point;
    }
    return untried_.next_shuffled();
  }

  /// The weights converge in about a hundred steps. After that they need to follow the costs only as those add up.
  void learn() {
    constexpr int kStepsToConverge = 128;
    constexpr size_t kFewTrials = 40;
    const size_t count = history_.size();
    if (steps_ >= kStepsToConverge && count <= learnt_from_ + count / 64) return;
    for (int i = 0; i < (count < kFewTrials ? 3 : 1); ++i, ++steps_) {
      model_.learn(history_.subsample(kMostLearntFrom, random_));
    }
    learnt_from_ = count;
  }

  void consider_neighbours(Acquisition& acquisition, const Point& point) {
    for (const Point& neighbour : moves_.neighbours(point, kMostNeighbours, random_)) acquisition.consider(neighbour);
  }

  /// Mutates the best trials. The better a trial is, the more often it is chosen.
  void consider_mutants(Acquisition& acquisition) {
    const size_t parents = std::min(history_.size(), kBestPoints);
    for (int attempt = 0, considered = 0; attempt < kMutantAttempts && considered < kMutants; ++attempt) {
      const Point& parent = history_.ranked(random_.below(1 + random_.below(parents)));
      if (acquisition.consider(moves_.mutant(parent, random_))) ++considered;
    }
  }

  void consider_random_points(Acquisition& acquisition) {
    const bool is_listed = !untried_.listed().empty();
    for (int i = 0; !is_listed && i < kRandomPoints && random_points_.size() < kMostRandomPointsKept; ++i) {
      if (std::optional<Point> point = untried_.next_shuffled(kMissesPerRandomPoint))
        random_points_.push_back(std::move(*point));
    }
    const std::vector<Point>& pool = is_listed ? untried_.listed() : random_points_;
    for (int i = 0; i < kRandomPoints && !pool.empty(); ++i) acquisition.consider(pool[random_.below(pool.size())]);
  }

  std::optional<Point> most_promising() {
    learn();
    const std::vector<TrainingPoint> samples = history_.subsample(kMostPredictedFrom, random_);
    model_.condition(samples, pending_);

    Acquisition acquisition(untried_, model_, samples.front().loss);
    for (const Point& point : best_points_) acquisition.consider(point);
    consider_neighbours(acquisition, history_.ranked(0));
    consider_mutants(acquisition);
    consider_random_points(acquisition);
    best_points_ = acquisition.assess(kAssessed);
    if (best_points_.empty()) return std::nullopt;

    for (int climb = 0; climb < kClimbs; ++climb) {
      consider_neighbours(acquisition, best_points_.front());
      best_points_ = acquisition.assess(kBestPoints);
    }
    return best_points_.front();
  }

  UntriedPoints untried_;
  const Moves moves_;
  GaussianProcess model_;
  Random random_;
  History history_;
  std::vector<Point> pending_;
  std::vector<Point> best_points_;    ///< The best candidates of the last choice.
  std::vector<Point> random_points_;  ///< They are kept because the shuffle gives no point twice.
  int steps_ = 0;
  size_t learnt_from_ = 0;
};

}  // namespace

std::unique_ptr<Optimizer> make_guided(UntriedPoints untried, uint64_t seed) {
  return std::make_unique<Guided>(std::move(untried), seed);
}

}  // namespace warptune::strategy
