// What the driver and NVML say about a GPU. Nothing here makes a context.
#pragma once

#include "tuner/measure/gpu_bench.h"

namespace warptune::tuner {

Gpu describe_gpu(int ordinal);

/// Zeros where NVML is missing or does not say.
v1::Conditions read_conditions(const std::string& uuid);

}  // namespace warptune::tuner
