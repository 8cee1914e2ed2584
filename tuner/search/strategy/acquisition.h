// The acquisition function. It ranks the points for one trial by their expected improvement on the best.
#pragma once

#include <cstddef>
#include <vector>

#include "tuner/search/strategy/gaussian_process.h"
#include "tuner/search/strategy/untried_points.h"

namespace warptune::strategy {

class Acquisition {
 public:
  /// `untried` and `model` must outlive it, and must not change meanwhile.
  Acquisition(const UntriedPoints& untried, GaussianProcess& model, float best_loss)
      : untried_(untried), model_(model), best_(best_loss) {}

  /// Scores the point by a quick estimate. Returns false instead if the point is not untried, or was considered before.
  bool consider(const Point& point);

  /// Ranks the `count` points that looked best among those considered since the last call, and forgets the others.
  void assess(size_t count);

  /// At most `count` of the assessed points, the most promising first.
  [[nodiscard]] std::vector<Point> best_points(size_t count) const;

 private:
  struct ScoredPoint {
    const Point* point = nullptr;
    double improvement = 0;
  };

  const UntriedPoints& untried_;
  GaussianProcess& model_;
  const float best_;
  PointSet considered_;
  std::vector<ScoredPoint> estimated_, assessed_;
};

}  // namespace warptune::strategy
