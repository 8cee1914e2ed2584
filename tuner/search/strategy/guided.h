// The default strategy. docs/search.md has the method.
#pragma once

#include <cstdint>
#include <memory>

#include "tuner/search/strategy/domain.h"
#include "tuner/search/strategy/strategy.h"

namespace warptune::strategy {

std::unique_ptr<Strategy> make_guided(Domain domain, uint64_t seed);

}  // namespace warptune::strategy
