// The registry of own kernels.
#pragma once

#include <span>

#include "kernels/family/family.h"
#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// The most specialized first.
std::span<const OwnFamily> own_families();

/// Null if there is none of this name.
const OwnFamily* find_own_family(std::string_view name);

/// Throws kInvalidArgument unless there is such a family for the problem's form.
const OwnFamily& own_family_named(std::string_view name, const v1::Problem& problem);

/// All of them behind the common interface. It owns any name, so that it is the one to refuse an unknown family.
const Family& own_kernels();

}  // namespace warptune::kernels
