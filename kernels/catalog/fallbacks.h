// What to compile when the cost model's first choice has a defect.
#pragma once

#include <vector>

#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

/// A dozen own kernels or so, best predicted first. A defect is nearly always a lack of registers, which the next best
/// candidates share. So each family offers kernels with smaller and smaller tiles, by its space's
/// estimate of `registers`.
std::vector<v1::Candidate> lighter_candidates(const v1::Problem& problem, const v1::Device& device);

}  // namespace warptune::kernels
