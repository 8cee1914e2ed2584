// The kernels that serve every problem, as one translation unit.
#pragma once

#include "tuner/check/device/experts.cuh"
#include "tuner/check/device/memory.cuh"
#include "tuner/check/device/packed.cuh"
#include "tuner/check/device/product.cuh"
#include "tuner/check/device/tolerance.cuh"
