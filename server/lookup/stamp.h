#pragma once

#include <string>

#include "warptune/v1/results.pb.h"

namespace warptune::server {

/// A hash of this program's build, the compiler's version and the device's description. What was computed from a result
/// under one stamp would be computed the same again.
std::string stamp_for(const v1::Device& device);

}  // namespace warptune::server
