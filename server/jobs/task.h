#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/base/metrics.h"
#include "server/devices/devices.h"
#include "server/devices/libraries.h"
#include "server/jobs/tracker.h"
#include "server/lookup/lookup.h"
#include "server/lookup/precomputer.h"
#include "server/results/custom_kernels.h"
#include "tuner/search/search.h"

namespace warptune::server {

/// What every job works with.
struct JobContext {
  Store& store;
  Devices& devices;
  Libraries& libraries;
  const Results& results;
  const CustomKernels& custom;
  Lookup& lookup;
  Precomputer& precomputer;
  JobTracker& tracker;
  jit::Compiler& compiler;
  Metrics& metrics;
};

/// What a job is to do: a request that has been found valid.
struct Task {
  v1::SubmitJobRequest request;  ///< What makes this task again, on the same device.
  v1::JobKind kind = v1::JOB_KIND_TUNE;
  std::vector<v1::Problem> problems;
  std::vector<v1::Candidate> benched;                          ///< For a bench, the own kernel of each problem.
  std::vector<std::pair<v1::Problem, v1::Candidate>> against;  ///< For --against, an earlier revision's winner.
  tuner::SearchOptions options;                                ///< The options that all its problems share.
  bool fresh = false;
  bool trials_only = false;
  std::optional<std::chrono::duration<double>> total_budget;
  int priority = 0;
  IdempotencyKey idempotency_key;
  bool for_miss = false;
  Target target;
  std::vector<tuner::Gpu> gpus;  ///< Those that can run it. None if it is replayed, or if the device is not here.
  std::string why_no_gpu;        ///< Set if the device is not here.
  ChosenLibraries libraries;
};

/// Throws kInvalidArgument.
IdempotencyKey idempotency_key_of(const v1::SubmitJobRequest& request);

/// Throws kInvalidArgument, kNotFound for an unknown device or recording, and kResourceExhausted for a problem that is
/// larger than the device's memory.
Task make_task(const v1::SubmitJobRequest& request, const JobContext& context);

/// Equal for two problems that one search can answer. Empty for one that needs its own.
std::string search_key(const Task& task, size_t position);

/// The own kernel that `config` describes. If that is empty, the one that a lookup gives; for a custom kernel that has
/// none, the best of an earlier revision, or its default.
v1::Candidate chosen_kernel(const v1::Problem& problem, const v1::Device& device, const std::string& config,
                            const JobContext& context);

}  // namespace warptune::server
