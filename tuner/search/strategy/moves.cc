#include "tuner/search/strategy/moves.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "tuner/search/strategy/features.h"

namespace warptune::strategy {

Moves::Moves(const std::vector<Axis>& axes) {
  for (const size_t a : varying_axes(axes)) {
    const std::vector<double>& values = axes[a].values;
    SortedAxis sorted{
        .axis = a, .ascending = std::vector<int>(values.size()), .rank_of = std::vector<int>(values.size())};
    std::iota(sorted.ascending.begin(), sorted.ascending.end(), 0);
    std::ranges::sort(sorted.ascending, {}, [&](int index) { return values[index]; });
    for (int rank = 0; rank < std::ssize(values); ++rank) sorted.rank_of[sorted.ascending[rank]] = rank;
    axes_.push_back(std::move(sorted));
    neighbour_count_ += values.size() - 1;
  }
}

int Moves::SortedAxis::step_from(int index, Random& random) const {
  constexpr size_t kShortAxis = 32;
  const size_t others = ascending.size() - 1;
  const size_t reach = others < kShortAxis ? others : others >> random.below(std::bit_width(others));
  const size_t step = 1 + random.below(reach);
  const size_t rank = rank_of[index] + (random.below(2) == 0 ? step : ascending.size() - step);
  return ascending[rank % ascending.size()];
}

std::vector<Point> Moves::neighbours(const Point& point, size_t most, Random& random) const {
  std::vector<Point> points(std::min(most, neighbour_count_), point);
  if (neighbour_count_ > most) {
    for (Point& neighbour : points) {
      const SortedAxis& sorted = axes_[random.below(axes_.size())];
      neighbour[sorted.axis] = sorted.step_from(point[sorted.axis], random);
    }
    return points;
  }
  auto next = points.begin();
  for (const SortedAxis& sorted : axes_) {
    for (const int index : sorted.ascending) {
      if (index != point[sorted.axis]) (*next++)[sorted.axis] = index;
    }
  }
  return points;
}

Point Moves::mutant(Point point, Random& random) const {
  for (size_t changes = std::min(1 + random.below(3), axes_.size()); changes > 0; --changes) {
    const SortedAxis& sorted = axes_[random.below(axes_.size())];
    point[sorted.axis] = sorted.step_from(point[sorted.axis], random);
  }
  return point;
}

}  // namespace warptune::strategy
