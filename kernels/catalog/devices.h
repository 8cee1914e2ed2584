// Names and built-in descriptions of GPU models.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

std::span<const v1::Device> built_in_devices();

/// Lower case, with an alias replaced: "H100" gives "h100-sxm". Any other name is kept.
std::string canonical_device_name(std::string_view name);

std::vector<std::string> aliases_of(std::string_view name);

}  // namespace warptune::kernels
