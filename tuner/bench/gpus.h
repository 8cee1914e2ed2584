// What the driver and NVML say about a GPU. Nothing here makes a context.
#pragma once

#include "tuner/bench/gpu_bench.h"

namespace warptune::tuner {

Gpu describe_gpu(int ordinal);

/// The fields are zero where NVML is missing or does not say.
v1::Conditions read_conditions(const std::string& uuid);

/// The joules that the GPU has used since the driver started. It moves in steps, about ten times a second.
/// Throws kFailedPrecondition where NVML is missing or does not say.
double read_energy(const std::string& uuid);

}  // namespace warptune::tuner
