// The kernels that serve every problem, as one translation unit.
#pragma once

#include "tuner/measure/device/memory.cuh"
#include "tuner/measure/device/product.cuh"
#include "tuner/measure/device/tolerance.cuh"
