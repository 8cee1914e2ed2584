// Matches a caller's arguments to what a Launch takes.
#pragma once

#include <cstdint>
#include <span>

#include "warptune/tensor.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::client {

Signature signature_of(const v1::Launch& launch);

/// Checks names, types, shapes and strides, but no address. Sets `sources`, which has an element for each slot, to the
/// index of the argument that fills it. Throws kInvalidArgument.
void match_arguments(const Signature& signature, std::span<const Argument> arguments, std::span<int32_t> sources);

}  // namespace warptune::client
