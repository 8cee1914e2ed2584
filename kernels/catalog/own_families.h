// The registry of own kernels.
#pragma once

#include <optional>
#include <span>

#include "kernels/family/family.h"
#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// The most specialized first.
std::span<const OwnFamily> own_families();

/// Null if there is none of this name. Families of one name have the same code and parameters, and serve different
/// forms. Without a `form` this gives any of them, whose facts and steps may not suit a given problem.
const OwnFamily* find_own_family(std::string_view name, std::optional<Form> form = std::nullopt);

/// Throws kInvalidArgument unless there is such a family for the problem's form.
const OwnFamily& own_family_named(std::string_view name, const v1::Problem& problem);

/// All of them behind the common interface. It owns any name, so that it is the one to refuse an unknown family.
const Family& own_kernels();

}  // namespace warptune::kernels
