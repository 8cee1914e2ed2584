// The parameters of the kernel that multiplies strips of pixels, and how long each choice is likely to take.
#pragma once

#include "kernels/family/space.h"

namespace warptune::kernels {

Space hopper_strips_space();
double predict_strips_us(const Point& p);

}  // namespace warptune::kernels
