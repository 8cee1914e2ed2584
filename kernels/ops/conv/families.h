#pragma once

#include "kernels/family/family.h"
#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

/// The Hopper main loop with TMA's im2col loads.
Family hopper_conv_family();

/// wgmma on strips of pixels with their halos, for a stride of 1.
Family hopper_strips_family();

/// A TMA pipeline of tiles with their halos, for depthwise layers, groups of 8 to 32 channels, and images.
Family hopper_depthwise_family();
Family hopper_grouped_family();
Family hopper_image_family();

/// mma.sync on tiles with their halos, for groups of 8 to 32 channels.
Family grouped_conv_family();

/// mma.sync on tiles with their halos, for inputs of up to 4 channels.
Family image_conv_family();

/// Plain multiply-adds without tensor cores, for depthwise layers and small groups.
Family direct_conv_family();

/// The portable main loop with a loader that takes any strides.
Family portable_conv_family();

/// Adds a step of the portable kernel for one correlation. It accepts every correlation, even one with no taps.
void build_portable_part(const v1::Problem& problem, const v1::Device& device, const Correlation& part,
                         const Values& config, Plan& plan);

}  // namespace warptune::kernels
