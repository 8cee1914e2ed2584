// The points of a space that are allowed and not yet taken.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_set>
#include <vector>

#include "tuner/search/strategy/random.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

struct PointHash {
  size_t operator()(const Point& point) const;
};
using PointSet = std::unordered_set<Point, PointHash>;

class Domain {
 public:
  /// How many points a search looks at, none of them open, before it says that no more can be found.
  static constexpr int64_t kPatience = int64_t{1} << 22;

  /// Lists the allowed points if the space is small.
  Domain(Space space, std::vector<Point> hints, uint64_t seed);

  [[nodiscard]] const std::vector<Axis>& axes() const { return space_.axes; }
  /// Empty unless all allowed points are known.
  [[nodiscard]] const std::vector<Point>& listed() const { return space_.listed; }

  /// Whether it has a valid index for each axis.
  [[nodiscard]] bool contains(const Point& point) const;
  /// Whether a point that the space contains is allowed and not taken.
  [[nodiscard]] bool is_open(const Point& point) const;
  void take(const Point& point) { taken_.insert(point); }

  /// Each gives open points, and none twice.
  std::optional<Point> next_hint();
  /// The last axis runs fastest. Ends early at a gap of kPatience points.
  std::optional<Point> next_in_order();
  /// Gives up after `patience` points that are not open. A later call goes on from there, unless that was kPatience.
  std::optional<Point> next_shuffled(int64_t patience = kPatience);

 private:
  [[nodiscard]] uint64_t shuffle(uint64_t index) const;
  void decode(uint64_t index, Point& point) const;

  Space space_;
  std::vector<Point> hints_;
  Random random_;
  uint64_t size_ = 1;  ///< Of the list if there is one. Saturates.
  std::array<uint64_t, 4> keys_{};
  PointSet allowed_;  ///< The listed points.
  PointSet taken_;
  size_t hinted_ = 0;
  uint64_t ordered_ = 0;
  uint64_t shuffled_ = 0;
};

}  // namespace warptune::strategy
