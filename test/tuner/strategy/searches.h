// Made-up spaces, and a caller that searches them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

using Cost = std::function<std::optional<double>(const Point&)>;

/// Each axis has the values from 1 to `values`.
inline Domain cube(size_t axes, size_t values) {
  Axis axis{.values = std::vector<double>(values)};
  std::iota(axis.values.begin(), axis.values.end(), 1.0);
  return {.axes = std::vector<Axis>(axes, axis), .allows = [](const Point&) { return true; }};
}

/// 1 at the point that has `centre` on every axis, and more with the squared distance from there.
inline Cost bowl(int centre) {
  return [centre](const Point& point) {
    double cost = 1;
    for (const int index : point) cost += (index - centre) * (index - centre);
    return cost;
  };
}

/// The points in the order in which they were asked for. Each is told when `in_flight` are waiting.
inline std::vector<Point> run_search(Optimizer& optimizer, const Cost& cost, size_t trials, size_t in_flight = 1) {
  std::vector<Point> asked;
  size_t told = 0;
  while (asked.size() < trials) {
    const std::optional<Point> point = optimizer.ask();
    if (!point) break;
    asked.push_back(*point);
    for (; asked.size() - told >= in_flight; ++told) optimizer.tell(asked[told], cost(asked[told]));
  }
  for (; told < asked.size(); ++told) optimizer.tell(asked[told], cost(asked[told]));
  return asked;
}

inline double least_cost(const std::vector<Point>& points, const Cost& cost) {
  double least = 1e300;
  for (const Point& point : points) least = std::min(least, cost(point).value_or(least));
  return least;
}

}  // namespace warptune::strategy
