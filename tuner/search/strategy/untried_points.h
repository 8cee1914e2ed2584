// The points of a domain that are allowed and have not been tried.
#pragma once

#include <absl/hash/hash.h>

#include <array>
#include <cstdint>
#include <optional>
#include <unordered_set>
#include <vector>

#include "tuner/search/strategy/random.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

using PointSet = std::unordered_set<Point, absl::Hash<Point>>;

class UntriedPoints {
 public:
  /// After so many points in a row that are forbidden or tried, a search says that no more can be found.
  static constexpr int64_t kMostMisses = int64_t{1} << 22;

  /// Lists the allowed points if the domain is small.
  UntriedPoints(Domain domain, std::vector<Point> hints, uint64_t seed);

  [[nodiscard]] const std::vector<Axis>& axes() const { return domain_.axes; }
  /// It is empty unless all allowed points are known.
  [[nodiscard]] const std::vector<Point>& listed() const { return domain_.listed; }

  /// Whether the point has a valid index for each axis.
  [[nodiscard]] bool contains(const Point& point) const;
  /// Whether a point that the domain contains is allowed and not taken.
  [[nodiscard]] bool is_untried(const Point& point) const;
  void take(const Point& point) { taken_.insert(point); }

  // Each of these gives untried points, and none twice.
  std::optional<Point> next_hint();
  /// The last axis runs fastest. Ends early at a gap of kMostMisses points.
  std::optional<Point> next_in_order();
  /// Gives up after `most_misses` points in a row that it cannot give. A later call goes on from there, unless that was
  /// kMostMisses.
  std::optional<Point> next_shuffled(int64_t most_misses = kMostMisses);

 private:
  [[nodiscard]] uint64_t shuffle(uint64_t index) const;
  void decode(uint64_t index, Point& point) const;

  Domain domain_;
  std::vector<Point> hints_;
  Random random_;
  uint64_t size_ = 1;  ///< The number of points, or of listed points if there are any. It saturates.
  std::array<uint64_t, 4> keys_{};
  PointSet allowed_;  ///< The listed points.
  PointSet taken_;
  size_t hinted_ = 0;
  uint64_t ordered_ = 0;
  uint64_t shuffled_ = 0;
};

}  // namespace warptune::strategy
