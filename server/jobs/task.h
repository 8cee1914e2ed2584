#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "server/lookup/devices.h"
#include "server/lookup/lookup.h"
#include "tuner/search/search.h"

namespace warptune::server {

/// What a job is to do: a request that has been found valid.
struct Task {
  v1::JobKind kind = v1::JOB_KIND_TUNE;
  std::vector<v1::Problem> problems;
  std::vector<v1::Candidate> benched;  ///< To bench: the own kernel for each problem.
  tuner::Strategy strategy = tuner::Strategy::kGuided;
  std::chrono::duration<double> budget{};
  Target target;
  std::vector<tuner::Gpu> gpus;  ///< Those that can run it. None if it is replayed, or if the device is not here.
  std::string why_no_gpu;        ///< Set if the device is not here.
};

/// Throws kInvalidArgument, kNotFound for an unknown device or recording, and kResourceExhausted for a problem that is
/// larger than the device's memory.
Task make_task(const v1::SubmitJobRequest& request, Devices& devices, Lookup& lookup);

}  // namespace warptune::server
