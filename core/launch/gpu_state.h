// What NVML says about a GPU. Nothing here makes a context.
#pragma once

#include <string>

#include "core/launch/driver.h"
#include "warptune/v1/results.pb.h"

namespace warptune::launch {

/// The driver gives each process that has work about 2 ms at a time. So a GPU is shared if a kernel that reads the
/// clock for kWatchedNs finds a gap of kShortestTurnNs.
inline constexpr unsigned long long kWatchedNs = 5'000'000, kShortestTurnNs = 100'000;

/// The driver's release, or failing that the CUDA version that it supports.
std::string driver_version();

std::string uuid_of(CUdevice device);

/// The fields are zero where NVML is missing or does not say.
v1::Conditions read_conditions(const std::string& uuid);

/// The joules that the GPU has used since the driver started. It moves in steps, about ten times a second.
/// Throws kFailedPrecondition where NVML is missing or does not say.
double read_energy(const std::string& uuid);

}  // namespace warptune::launch
