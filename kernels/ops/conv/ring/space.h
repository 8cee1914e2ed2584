// The parameters of the kernels that use a TilePipeline, and how long each choice is likely to take.
#pragma once

#include "kernels/family/space.h"

namespace warptune::kernels {

Space hopper_depthwise_space();
Space hopper_grouped_space();
Space hopper_image_space();

/// Each space defines `tile_clocks` for this: the clock cycles for which one tile occupies an SM's busiest unit.
double predict_pipelined_us(const Point& p);

}  // namespace warptune::kernels
