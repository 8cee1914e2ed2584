#include "tuner/search/strategy/domain.h"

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

size_t PointHash::operator()(const Point& point) const {
  uint64_t hash = 0;
  for (const int index : point) hash = (std::rotl(hash, 23) + static_cast<uint64_t>(index) + 1) * kGoldenRatio;
  return hash;
}

Domain::Domain(Space space, std::vector<Point> hints, uint64_t seed)
    : space_(std::move(space)), hints_(std::move(hints)), random_(seed), size_(count_points(space_.axes)) {
  for (uint64_t& key : keys_) key = random_.bits();
  if (space_.listed.empty() && size_ > kMostListed) return;

  if (space_.listed.empty()) {
    std::vector<Point> all;
    while (std::optional<Point> point = next_in_order()) all.push_back(std::move(*point));
    space_.listed = std::move(all);
    ordered_ = 0;
  }
  std::erase_if(space_.listed, [this](const Point& point) { return !contains(point); });
  allowed_.insert(space_.listed.begin(), space_.listed.end());
  size_ = space_.listed.size();
}

bool Domain::contains(const Point& point) const {
  return std::ranges::equal(point, space_.axes, [](int index, const Axis& axis) {
    return index >= 0 && std::cmp_less(index, axis.values.size());
  });
}

bool Domain::is_open(const Point& point) const {
  const bool allowed =
      allowed_.empty() ? size_ > 0 && (!space_.allows || space_.allows(point)) : allowed_.contains(point);
  return allowed && !taken_.contains(point);
}

std::optional<Point> Domain::next_hint() {
  while (hinted_ < hints_.size()) {
    const Point& hint = hints_[hinted_++];
    if (contains(hint) && is_open(hint)) return hint;
  }
  return std::nullopt;
}

std::optional<Point> Domain::next_in_order() {
  Point point(space_.axes.size());
  for (int64_t missed = 0; missed < kPatience && ordered_ < size_; ++missed) {
    decode(ordered_++, point);
    if (is_open(point)) return point;
  }
  ordered_ = size_;
  return std::nullopt;
}

std::optional<Point> Domain::next_shuffled(int64_t patience) {
  Point point(space_.axes.size());
  for (int64_t missed = 0; missed < patience && shuffled_ < size_; ++missed) {
    if (size_ < kUncountable) {
      decode(shuffle(shuffled_++), point);
    } else {
      for (size_t a = 0; a < point.size(); ++a) point[a] = static_cast<int>(random_.below(axes()[a].values.size()));
    }
    if (is_open(point)) return point;
  }
  if (patience == kPatience) shuffled_ = size_;
  return std::nullopt;
}

// A permutation of the numbers below size_ that takes no memory. Each step permutes the numbers of as many bits, and
// the steps are repeated until the result is in range.
uint64_t Domain::shuffle(uint64_t index) const {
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

void Domain::decode(uint64_t index, Point& point) const {
  if (!space_.listed.empty()) {
    point = space_.listed[index];
    return;
  }
  for (size_t a = point.size(); a-- > 0;) {
    const size_t count = space_.axes[a].values.size();
    point[a] = static_cast<int>(index % count);
    index /= count;
  }
}

}  // namespace warptune::strategy
