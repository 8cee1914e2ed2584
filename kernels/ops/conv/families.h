#pragma once

#include "kernels/family/family.h"
#include "kernels/ops/conv/correlation.h"

namespace warptune::kernels {

/// The Hopper main loop with TMA's im2col loads.
Family hopper_conv_family();

/// wgmma on strips of pixels with their borders, for a stride of 1.
Family hopper_strips_family();

/// Tiles with their borders come by TMA: for depthwise layers, groups of 8 to 32 channels, and images.
Family hopper_depthwise_family();
Family hopper_grouped_family();
Family hopper_image_family();

/// mma.sync on tiles with their borders, for groups of 8 to 32 channels.
Family grouped_conv_family();

/// mma.sync on tiles with their borders, for inputs of up to 4 channels.
Family image_conv_family();

/// No matrix product: for depthwise layers and small groups.
Family direct_conv_family();

/// The portable main loop with a loader that takes any strides.
Family portable_conv_family();

/// Adds a step of the portable kernel for one part. It takes any, even one with nothing to sum.
void build_portable_part(const v1::Problem& problem, const v1::Device& device, const Correlation& part,
                         const Values& config, Plan& plan);

}  // namespace warptune::kernels
