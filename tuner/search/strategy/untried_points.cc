#include "tuner/search/strategy/untried_points.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace warptune::strategy {
namespace {

constexpr uint64_t kMostListed = 1 << 17;
constexpr uint64_t kUncountable = uint64_t{1} << 62;
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

uint64_t count_points(const std::vector<Axis>& axes) {
  uint64_t count = 1;
  for (const Axis& axis : axes) {
    if (axis.values.empty()) return 0;
    count = count > kUncountable / axis.values.size() ? kUncountable : count * axis.values.size();
  }
  return count;
}

}  // namespace

UntriedPoints::UntriedPoints(Domain domain, std::vector<Point> hints, uint64_t seed)
    : domain_(std::move(domain)), hints_(std::move(hints)), random_(seed), size_(count_points(domain_.axes)) {
  for (uint64_t& key : keys_) key = random_.bits();
  if (domain_.listed.empty() && size_ > kMostListed) return;

  if (domain_.listed.empty()) {
    std::vector<Point> all;
    while (std::optional<Point> point = next_in_order()) all.push_back(std::move(*point));
    domain_.listed = std::move(all);
    ordered_ = 0;
  }
  std::erase_if(domain_.listed, [this](const Point& point) { return !contains(point); });
  allowed_.insert(domain_.listed.begin(), domain_.listed.end());
  size_ = domain_.listed.size();
}

bool UntriedPoints::contains(const Point& point) const {
  return std::ranges::equal(point, domain_.axes, [](int index, const Axis& axis) {
    return index >= 0 && std::cmp_less(index, axis.values.size());
  });
}

bool UntriedPoints::is_untried(const Point& point) const {
  const bool allowed =
      allowed_.empty() ? size_ > 0 && (!domain_.allows || domain_.allows(point)) : allowed_.contains(point);
  return allowed && !taken_.contains(point);
}

std::optional<Point> UntriedPoints::next_hint() {
  while (hinted_ < hints_.size()) {
    const Point& hint = hints_[hinted_++];
    if (contains(hint) && is_untried(hint)) return hint;
  }
  return std::nullopt;
}

std::optional<Point> UntriedPoints::next_in_order() {
  Point point(domain_.axes.size());
  for (int64_t missed = 0; missed < kMostMisses && ordered_ < size_; ++missed) {
    decode(ordered_++, point);
    if (is_untried(point)) return point;
  }
  ordered_ = size_;
  return std::nullopt;
}

std::optional<Point> UntriedPoints::next_shuffled(int64_t most_misses) {
  Point point(domain_.axes.size());
  for (int64_t missed = 0; missed < most_misses && shuffled_ < size_; ++missed) {
    if (size_ < kUncountable) {
      decode(shuffle(shuffled_++), point);
    } else {
      for (size_t a = 0; a < point.size(); ++a) point[a] = static_cast<int>(random_.below(axes()[a].values.size()));
    }
    if (is_untried(point)) return point;
  }
  if (most_misses == kMostMisses) shuffled_ = size_;
  return std::nullopt;
}

// A permutation of the numbers below size_ that takes no memory. Each step permutes the numbers of as many bits, and
// the steps are repeated until the result is in range.
uint64_t UntriedPoints::shuffle(uint64_t index) const {
  const int bits = static_cast<int>(std::bit_width(size_));
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  do {
    for (const uint64_t key : keys_) {
      index = ((index ^ key) * kGoldenRatio + (key >> 32)) & mask;
      index ^= index >> (bits + 1) / 2;
    }
  } while (index >= size_);
  return index;
}

void UntriedPoints::decode(uint64_t index, Point& point) const {
  if (!domain_.listed.empty()) {
    point = domain_.listed[index];
    return;
  }
  for (size_t a = point.size(); a-- > 0;) {
    const size_t count = domain_.axes[a].values.size();
    point[a] = static_cast<int>(index % count);
    index /= count;
  }
}

}  // namespace warptune::strategy
