#pragma once

#include "kernels/catalog/family.h"

namespace warptune::kernels {

/// The Hopper main loop with TMA's im2col loads.
Family hopper_conv_family();

/// No matrix product: for depthwise layers and small groups.
Family direct_conv_family();

/// The portable main loop with a loader that takes any strides.
Family portable_conv_family();

}  // namespace warptune::kernels
