#pragma once

#include <string>
#include <vector>

#include "warptune/v1/results.pb.h"

namespace warptune::cli {

/// The lines under a table of one device's results: their total time, each as often as its count says, against the
/// hardware's limit and against the library. The total is of the winners, or with `of_own` of the own kernels.
/// Empty for fewer than two timed results.
std::string totals_of(const std::vector<const v1::Result*>& results, bool of_own);

}  // namespace warptune::cli
