// The costs that an optimizer has been told, as the model learns from them.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "tuner/search/strategy/random.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

struct TrainingPoint {
  const Point* point = nullptr;
  float loss = 0;  ///< Lower is better. Over one subsample, the mean is 0 and the variance at most 1.
};

class History {
 public:
  /// A cost that is not above zero counts as a failure.
  void add(const Point& point, std::optional<double> cost);

  [[nodiscard]] size_t size() const { return trials_.size(); }
  [[nodiscard]] bool has_success() const;
  /// The best is at 0, and the failures are last.
  [[nodiscard]] const Point& ranked(size_t rank) const { return trials_[rank].point; }

  /// At most `count` samples, best first: half are the best trials, and half are drawn from the rest. They are valid
  /// until the next add().
  [[nodiscard]] std::vector<TrainingPoint> subsample(size_t count, Random& random) const;

 private:
  struct Observation {
    Point point;
    double cost = 0;
  };

  [[nodiscard]] float loss_of(double cost) const;

  std::vector<Observation> trials_;
};

}  // namespace warptune::strategy
