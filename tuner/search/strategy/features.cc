#include "tuner/search/strategy/features.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

namespace warptune::strategy {
namespace {

// A weight is the squared distance between two points that differ as much as they can in that feature alone.
constexpr float kChoiceWeight = 0.2F;  ///< For an axis that has no order.
constexpr float kSizeWeight = 0.6F;
constexpr float kMinorWeight = 0.05F;  ///< For each other feature of an ordered axis.
/// With more axes than this, each is taken to matter less. Otherwise no point would be near any other.
constexpr float kUsualAxes = 10;

bool is_count(double value) { return value >= 0 && value < 0x1p53 && value == std::floor(value); }
bool is_power_of_two(double value) { return std::popcount(static_cast<uint64_t>(value)) < 2; }
int factors_of_two(double value) { return value == 0 ? 0 : std::countr_zero(static_cast<uint64_t>(value)); }

/// Adds a property of the values, scaled to the range from 0 to 1, unless they all have it alike.
template <class Property>
void add_feature(std::vector<Feature>& features, size_t axis, const std::vector<double>& values, float weight,
                 const Property& property) {
  std::vector<double> raw(values.size());
  std::ranges::transform(values, raw.begin(), property);
  const auto [least, most] = std::ranges::minmax(raw);
  if (least == most) return;
  Feature feature{.axis = axis, .prior_weight = weight};
  for (const double value : raw) feature.of_value.push_back(static_cast<float>((value - least) / (most - least)));
  features.push_back(std::move(feature));
}

void add_features(std::vector<Feature>& features, size_t axis, const Axis& choices) {
  const std::vector<double>& values = choices.values;
  const bool is_ordered = choices.is_numeric && values.size() > 2;
  Feature identity{.axis = axis, .prior_weight = is_ordered ? kMinorWeight : kChoiceWeight};
  for (size_t i = 0; i < values.size(); ++i) identity.of_value.push_back(static_cast<float>(i));
  features.push_back(std::move(identity));
  if (!is_ordered) return;

  std::vector<double> sorted = values;
  std::ranges::sort(sorted);
  const bool has_logarithm = sorted.front() > 0 && std::isfinite(sorted.back());
  add_feature(features, axis, values, kSizeWeight, [&](double value) {
    return has_logarithm ? std::log(value)
                         : static_cast<double>(std::ranges::lower_bound(sorted, value) - sorted.begin());
  });
  if (!std::ranges::all_of(values, is_count) || std::ranges::all_of(values, is_power_of_two)) return;
  add_feature(features, axis, values, kMinorWeight, is_power_of_two);
  add_feature(features, axis, values, kMinorWeight, factors_of_two);
}

}  // namespace

std::vector<size_t> varying_axes(const std::vector<Axis>& axes) {
  std::vector<size_t> varying;
  for (size_t a = 0; a < axes.size(); ++a) {
    if (axes[a].values.size() > 1) varying.push_back(a);
  }
  return varying;
}

std::vector<Feature> features_of(const std::vector<Axis>& axes) {
  const std::vector<size_t> varying = varying_axes(axes);
  std::vector<Feature> features;
  for (const size_t a : varying) add_features(features, a, axes[a]);
  for (Feature& feature : features)
    feature.prior_weight *= std::min(1.0F, kUsualAxes / static_cast<float>(varying.size()));
  return features;
}

}  // namespace warptune::strategy
