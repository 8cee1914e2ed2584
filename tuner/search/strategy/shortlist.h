// Ranks the candidates for one trial by how much the model expects them to improve on the best.
#pragma once

#include <cstddef>
#include <vector>

#include "tuner/search/strategy/domain.h"
#include "tuner/search/strategy/model.h"

namespace warptune::strategy {

class Shortlist {
 public:
  /// Both must outlive it, and stay as they are.
  Shortlist(const Domain& domain, Model& model, float best_loss) : domain_(domain), model_(model), best_(best_loss) {}

  /// Takes a glance at the point. Returns false, and does not, if it is not open or was offered before.
  bool offer(const Point& point);

  /// Ranks the `count` points that looked best among those offered since the last call, and forgets the others.
  void assess(size_t count);

  /// At most `count` of the assessed points, the most promising first.
  [[nodiscard]] std::vector<Point> leaders(size_t count) const;

 private:
  struct Prospect {
    const Point* point = nullptr;
    double improvement = 0;
  };

  const Domain& domain_;
  Model& model_;
  const float best_;
  PointSet offered_;
  std::vector<Prospect> glanced_, assessed_;
};

}  // namespace warptune::strategy
