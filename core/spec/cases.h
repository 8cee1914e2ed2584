// The sets of data that a custom kernel is checked on.
#pragma once

#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::spec {

/// Whether a job's problems must bring `cases`.
bool needs_cases(const v1::Kernel& kernel);

/// Whether the reference function gives this buffer's expected values.
bool is_from_function(const v1::Kernel& kernel, const v1::Kernel::Buffer& buffer);

/// For each case of a problem in one layout, the problem with that case's data in its buffers and scalars. With none
/// needed, it is only the problem itself. Throws kInvalidArgument if a case lacks something.
std::vector<v1::Problem> problems_of_cases(v1::Problem problem);

/// The problem with other values for the scalars that a caller gives at launch, as far as its references follow them.
/// A float keeps its sign and shrinks, so that a probability stays valid, and 0 becomes a fraction. An integer takes
/// each end of its range.
std::vector<v1::Problem> with_other_scalars(const v1::Problem& problem);

}  // namespace warptune::spec
