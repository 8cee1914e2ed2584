// A step that copies a tensor into another layout, for families that pass a tensor through the workspace.
#pragma once

#include "core/problem/subproblem.h"
#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// A tensor's layout, and where it starts.
struct PlacedTensor {
  v1::Tensor layout;
  Subproblem::Place place;
};

/// The two have one shape and one type. It uses whichever elementwise family is predicted to be faster.
void add_copy_step(const PlacedTensor& from, const PlacedTensor& to, const v1::Address& intermediate,
                   const v1::Device& device, Plan& plan);

/// Wraps `in_place` as a family that also copies tensors. The caller replaces its `build` and its `facts`, which must
/// include `copied_bytes`. A problem with nothing to copy is refused, with the reason `why_no_copies`.
OwnFamily family_with_copies(std::string_view name, const OwnFamily& in_place, const char* why_no_copies);

}  // namespace warptune::kernels
