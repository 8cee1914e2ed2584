// The ways in which two values of a parameter can be alike.
#pragma once

#include <cstddef>
#include <vector>

#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

/// One property of an axis's values, such as their size or whether they are powers of two.
struct Feature {
  size_t axis = 0;
  /// Two values are as far apart as these numbers, but at most 1. So whole numbers only tell the values apart.
  std::vector<float> of_value;
  float prior_weight = 0;  ///< How much it is taken to matter until costs show otherwise.
};

/// The axes that have more than one value.
std::vector<size_t> varying_axes(const std::vector<Axis>& axes);

std::vector<Feature> features_of(const std::vector<Axis>& axes);

}  // namespace warptune::strategy
