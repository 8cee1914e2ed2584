#pragma once

#include <algorithm>
#include <string_view>

#include "kernels/catalog/devices.h"

namespace warptune::test {

/// `name` is that of a built-in device, or its alias.
inline v1::Device built_in(std::string_view name) {
  return *std::ranges::find(kernels::built_in_devices(), kernels::canonical_device_name(name), &v1::Device::name);
}

}  // namespace warptune::test
