// The check of a family's first untuned answer on an architecture where none of its kernels has passed yet.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "server/base/waiting.h"
#include "server/devices/devices.h"
#include "server/results/results.h"
#include "tuner/bench/bench.h"

namespace warptune::server {

/// A pass holds for the family's revision on the whole architecture. Thread-safe.
class FirstChecks {
 public:
  /// Has one of the GPUs do the work soon.
  using RunOnGpu =
      std::function<std::shared_future<void>(const std::vector<tuner::Gpu>&, std::function<void(tuner::Bench&)>)>;

  /// An untuned answer that is about to be served.
  struct Untuned {
    const v1::Problem& problem;
    const v1::Device& device;
    const v1::Candidate& candidate;
  };

  struct Status {
    std::string passed_digest;  ///< Identifies the launch that passed on this problem and device, if one did.
    std::string obstacle;       ///< Why it must not be served.
  };

  /// With no `run_on_gpu`, as on a replica, nothing is ever due. The references must outlive it and the work.
  FirstChecks(Store& store, Devices& devices, const Results& results, jit::Compiler& compiler, RunOnGpu run_on_gpu);

  /// What earlier checks have shown. It touches no GPU.
  Status status_of(const Untuned& untuned);

  /// False if the family has passed, or if the server is known to have no GPU of the architecture. It never probes.
  bool may_be_due(const Untuned& untuned);

  /// Waits until the family has passed or this candidate has failed. It probes for GPUs if that has not been done since
  /// the host booted. Throws kResourceExhausted or kUnavailable if the GPU cannot check now, and kCancelled.
  Status run_or_join(const Untuned& untuned, const Wanted& wanted);

 private:
  bool has_passed(int architecture, const v1::Candidate& candidate);
  [[nodiscard]] bool is_shipped_as_passing(int architecture, const v1::Candidate& candidate) const;
  [[nodiscard]] bool is_stored_as_passing(int architecture, const v1::Candidate& candidate) const;
  /// Returns the family's check that is under way, and whether this call started it.
  std::pair<std::shared_future<void>, bool> join_or_start(const Untuned& untuned, const std::vector<tuner::Gpu>& gpus);
  void check(const Untuned& untuned, tuner::Bench& gpu);

  Store& store_;
  Devices& devices_;
  const Results& results_;
  jit::Compiler& compiler_;
  const RunOnGpu run_on_gpu_;

  // The keys of these are the architecture, the family and its revision.
  std::mutex mutex_;
  std::set<std::string> passed_;
  std::map<std::string, int> failures_;
  std::map<std::string, std::shared_future<void>> latest_checks_;
};

}  // namespace warptune::server
