#pragma once

#include <array>
#include <string>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// The letters of a, b and d in a valid contraction.
std::array<std::string, 3> letters_of(const v1::Contract& contract);

/// Each letter once, in the order of the spec.
std::string distinct_letters(const v1::Contract& contract);

inline int64_t extent_of(const v1::Contract& contract, char letter) { return contract.extents().at({letter}); }

}  // namespace warptune
