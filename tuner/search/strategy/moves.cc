#include "tuner/search/strategy/moves.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "tuner/search/strategy/traits.h"

namespace warptune::strategy {

Moves::Moves(const std::vector<Axis>& axes) {
  for (const size_t a : varying_axes(axes)) {
    const std::vector<double>& values = axes[a].values;
    Ladder ladder{.axis = a, .ascending = std::vector<int>(values.size()), .rung_of = std::vector<int>(values.size())};
    std::iota(ladder.ascending.begin(), ladder.ascending.end(), 0);
    std::ranges::sort(ladder.ascending, {}, [&](int index) { return values[index]; });
    for (int rung = 0; rung < std::ssize(values); ++rung) ladder.rung_of[ladder.ascending[rung]] = rung;
    ladders_.push_back(std::move(ladder));
    neighbour_count_ += values.size() - 1;
  }
}

int Moves::Ladder::step_from(int index, Random& random) const {
  constexpr size_t kShortAxis = 32;
  const size_t others = ascending.size() - 1;
  const size_t reach = others < kShortAxis ? others : others >> random.below(std::bit_width(others));
  const size_t step = 1 + random.below(reach);
  const size_t rung = rung_of[index] + (random.below(2) == 0 ? step : ascending.size() - step);
  return ascending[rung % ascending.size()];
}

std::vector<Point> Moves::neighbours(const Point& point, size_t most, Random& random) const {
  std::vector<Point> points(std::min(most, neighbour_count_), point);
  if (neighbour_count_ > most) {
    for (Point& neighbour : points) {
      const Ladder& ladder = ladders_[random.below(ladders_.size())];
      neighbour[ladder.axis] = ladder.step_from(point[ladder.axis], random);
    }
    return points;
  }
  auto next = points.begin();
  for (const Ladder& ladder : ladders_) {
    for (const int index : ladder.ascending) {
      if (index != point[ladder.axis]) (*next++)[ladder.axis] = index;
    }
  }
  return points;
}

Point Moves::mutant(Point point, Random& random) const {
  for (size_t changes = std::min(1 + random.below(3), ladders_.size()); changes > 0; --changes) {
    const Ladder& ladder = ladders_[random.below(ladders_.size())];
    point[ladder.axis] = ladder.step_from(point[ladder.axis], random);
  }
  return point;
}

}  // namespace warptune::strategy
