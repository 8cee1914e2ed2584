#include "tuner/strategy/likeness.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>

namespace warptune::strategy {
namespace {

bool is_count(double value) { return value >= 0 && value < 0x1p53 && value == std::floor(value); }

/// Adds the trait, scaled to the range from 0 to 1, unless all values have it alike.
template <class Property>
void add_trait(std::vector<Trait>& traits, size_t axis, size_t count, float weight, const Property& property) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(property(i));
  const auto [least, most] = std::ranges::minmax(values);
  if (least == most || weight == 0) return;
  for (float& value : values) value = (value - least) / (most - least);
  traits.push_back({.axis = axis, .of_value = std::move(values), .usual_weight = weight});
}

}  // namespace

std::vector<int> ascending(const Axis& axis) {
  std::vector<int> order(axis.values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int index) { return axis.values[index]; });
  return order;
}

std::vector<Trait> traits_of(const std::vector<Axis>& axes) {
  std::vector<Trait> traits;
  for (size_t a = 0; a < axes.size(); ++a) {
    const std::vector<double>& values = axes[a].values;
    const size_t count = values.size();
    if (count < 2) continue;
    const bool is_ordered = axes[a].is_numeric && count > 2;
    std::vector<float> rank(count);
    const std::vector<int> order = ascending(axes[a]);
    for (size_t i = 0; i < count; ++i) rank[order[i]] = static_cast<float>(i);
    traits.push_back({.axis = a, .of_value = rank, .is_nominal = true, .usual_weight = is_ordered ? 0.05F : 0.2F});
    if (!is_ordered) continue;

    const bool is_positive = values[order[0]] > 0;
    add_trait(traits, a, count, 0.6F, [&](size_t i) { return is_positive ? std::log(values[i]) : rank[i]; });
    if (!std::ranges::all_of(values, is_count)) continue;
    const auto whole = [&](size_t i) { return static_cast<uint64_t>(values[i]); };
    if (std::ranges::all_of(values, [](double value) { return std::popcount(static_cast<uint64_t>(value)) < 2; }))
      continue;
    add_trait(traits, a, count, 0.05F, [&](size_t i) { return std::popcount(whole(i)) < 2; });
    add_trait(traits, a, count, 0.05F, [&](size_t i) { return whole(i) ? std::countr_zero(whole(i)) : 0; });
  }
  return traits;
}

}  // namespace warptune::strategy
