// The default strategy: Bayesian optimization. README.md has the method.
#pragma once

#include <cstdint>
#include <memory>

#include "tuner/search/strategy/strategy.h"
#include "tuner/search/strategy/untried_points.h"

namespace warptune::strategy {

std::unique_ptr<Optimizer> make_guided(UntriedPoints untried, uint64_t seed);

}  // namespace warptune::strategy
