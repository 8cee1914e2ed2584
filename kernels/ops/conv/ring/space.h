// The parameters of the kernels that take tiles from a ring, and how long each choice is likely to take.
#pragma once

#include "kernels/family/space.h"

namespace warptune::kernels {

Space hopper_depthwise_space();
Space hopper_grouped_space();
Space hopper_image_space();

/// From each space's `tile_clocks`: how long a tile keeps an SM's busiest unit.
double predict_ring_us(const Point& p);

}  // namespace warptune::kernels
