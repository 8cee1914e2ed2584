// The search of a user's own kernel, which has a strategy in place of a cost model.
#pragma once

#include "tuner/search/search.h"

namespace warptune::tuner {

SearchOutcome search_custom(const v1::Problem& problem, const SearchOptions& options, Bench& bench,
                            jit::Compiler& compiler);

/// The default, then others at random.
std::vector<v1::Candidate> first_configurations(const v1::Problem& problem, const v1::Device& device, int count);

}  // namespace warptune::tuner
