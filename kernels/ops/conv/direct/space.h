#pragma once

#include "kernels/family/space.h"

namespace warptune::kernels {

Space direct_space();
double predict_direct_us(const Point& point);

}  // namespace warptune::kernels
