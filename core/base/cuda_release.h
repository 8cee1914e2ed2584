// Choosing between CUDA 12 and 13: code from CUDA 13 does not load on a driver for CUDA 12.
#pragma once

#include <string_view>

#include "core/base/shared_library.h"

namespace warptune {

/// Opens `stem`.so.13 or `stem`.so.12, but only the second if the driver is too old for the first. It does not start
/// the driver. An error advises NVIDIA's `wheel`, which is its name for CUDA 13, and `other_remedy`.
SharedLibrary open_for_driver(std::string_view stem, std::string_view what, std::string_view wheel,
                              std::string_view other_remedy);

}  // namespace warptune
