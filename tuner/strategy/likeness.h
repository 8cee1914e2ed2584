// The ways in which two values of a parameter can be alike.
#pragma once

#include <cstddef>
#include <vector>

#include "tuner/strategy/strategy.h"

namespace warptune::strategy {

/// One property of an axis's values, such as their order or whether they are powers of two.
struct Trait {
  size_t axis = 0;
  std::vector<float> of_value;  ///< From 0 to 1, unless it is nominal.
  bool is_nominal = false;      ///< Any two that differ are 1 apart.
  float usual_weight = 0;       ///< How much it is taken to matter until costs show otherwise.
};

/// In the order of the axes. An axis with one value has none.
std::vector<Trait> traits_of(const std::vector<Axis>& axes);

/// The indices of the axis's values, from the least value to the greatest.
std::vector<int> ascending(const Axis& axis);

}  // namespace warptune::strategy
