// What follows from a custom kernel's definition. Everything throws kInvalidArgument for a mistake in it.
#pragma once

#include <set>
#include <string>

#include "core/spec/formula.h"
#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::spec {

/// Completes a custom problem that has its definition: the sizes' defaults, the text, the revision, the tensors and
/// the scalars. It finds every mistake that needs no configuration.
v1::Problem bind(const v1::Problem& problem);

/// The hash of the sources, their headers, and all else but the search space and where the files lie.
std::string revision_of(const v1::Kernel& kernel);

/// The keys of all that it needs to be tuned.
std::set<std::string> artifacts_of(const v1::Kernel& kernel);

/// The problem's sizes.
Names names_of(const v1::Problem& problem);

/// Those, and what the formulas that see a configuration may know of the device.
Names names_of(const v1::Problem& problem, const v1::Device& device);

/// The elementwise problem whose output is what a buffer's `expression` gives. Its other tensors are named t0, t1, ...
/// by their places among the bound problem's.
v1::Problem expression_problem(const v1::Problem& problem, int buffer);

/// As Result.reference.
std::string reference_kind_of(const v1::Kernel& kernel);

inline bool is_output(const v1::Kernel::Buffer& buffer) { return buffer.access() != v1::Kernel::Buffer::ACCESS_IN; }

}  // namespace warptune::spec
