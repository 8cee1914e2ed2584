// Checks a custom kernel's definition, and derives its problem. Each function throws kInvalidArgument for a mistake.
#pragma once

#include <set>
#include <string>

#include "core/spec/formula.h"
#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::spec {

/// Completes a custom problem that has its definition: the sizes' defaults, the text, the revision, the scalars and
/// the tensors of the default layout. It finds every mistake that needs no configuration.
v1::Problem bind(const v1::Problem& problem);

/// Hashes the definition with its sources and headers, leaving out the search space and the files' location.
std::string revision_of(const v1::Kernel& kernel);

/// Returns the keys of the sources, data and cubins that tuning the kernel needs.
std::set<std::string> artifacts_of(const v1::Custom& custom);

/// Returns the problem's sizes, as variables for formulas.
Names names_of(const v1::Problem& problem);

/// Also returns the device's properties, which constraints and the launch's formulas may read.
Names names_of(const v1::Problem& problem, const v1::Device& device);

/// The elementwise problem whose output is what a buffer's `expression` gives. Its other tensors are named t0, t1, ...
/// by their places among the bound problem's.
v1::Problem expression_problem(const v1::Problem& problem, int buffer);

/// Returns the value of Result.reference for this kernel.
std::string reference_kind_of(const v1::Kernel& kernel);

inline bool is_output(const v1::Kernel::Buffer& buffer) { return buffer.access() != v1::Kernel::Buffer::ACCESS_IN; }

/// Whether a buffer starts with data, and not with poison.
inline bool starts_with_data(const v1::Kernel::Buffer& buffer) {
  return !is_output(buffer) || buffer.access() == v1::Kernel::Buffer::ACCESS_INOUT;
}

}  // namespace warptune::spec
