// Shared by host and device code.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

constexpr u32 kTotalThreads = 1024;

}  // namespace warptune::gpu
