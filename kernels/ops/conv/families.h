#pragma once

#include "kernels/family/own_family.h"
#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

/// The Hopper main loop with TMA's im2col loads.
OwnFamily hopper_conv_family();

/// wgmma on strips of pixels with their halos, for a stride of 1.
OwnFamily hopper_strips_family();

/// A TMA pipeline of tiles with their halos, for depthwise layers, groups of 8 to 32 channels, and images.
OwnFamily hopper_depthwise_family();
OwnFamily hopper_grouped_family();
OwnFamily hopper_image_family();

/// mma.sync on tiles with their halos, for groups of 8 to 32 channels.
OwnFamily grouped_conv_family();

/// mma.sync on tiles with their halos, for inputs of up to 4 channels.
OwnFamily image_conv_family();

/// Plain multiply-adds without tensor cores, for depthwise layers and small groups.
OwnFamily direct_conv_family();

/// The portable main loop with a loader that takes any strides.
OwnFamily portable_conv_family();

/// Adds a step of the portable kernel for one correlation. It accepts every correlation, even one with no taps.
void build_portable_part(const v1::Problem& problem, const v1::Device& device, const Correlation& part,
                         std::string_view config, Plan& plan);

}  // namespace warptune::kernels
