// Steps from one point of a space to others, which need not be allowed.
#pragma once

#include <cstddef>
#include <vector>

#include "tuner/search/strategy/random.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

class Moves {
 public:
  explicit Moves(const std::vector<Axis>& axes);

  /// The points that differ on one axis, or a random sample of them if there are more than `most`.
  [[nodiscard]] std::vector<Point> neighbours(const Point& point, size_t most, Random& random) const;

  /// Changes up to three axes.
  [[nodiscard]] Point mutant(Point point, Random& random) const;

 private:
  struct SortedAxis {
    size_t axis = 0;
    std::vector<int> ascending;  ///< The indices of the axis's values, from the least value to the greatest.
    std::vector<int> rank_of;    ///< For each index, its position in `ascending`.

    /// Returns the index of a random other value. On a long axis, a short step is as likely as a long one.
    [[nodiscard]] int step_from(int index, Random& random) const;
  };

  std::vector<SortedAxis> axes_;
  size_t neighbour_count_ = 0;
};

}  // namespace warptune::strategy
