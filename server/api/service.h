// What the server does, free of any transport.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "kernels/jit/cubin_cache.h"
#include "server/base/host.h"
#include "server/base/options.h"
#include "server/devices/devices.h"
#include "server/jobs/miss_tracker.h"
#include "server/jobs/queue.h"
#include "server/jobs/tracker.h"
#include "server/jobs/unfinished.h"
#include "server/lookup/lookup.h"
#include "server/results/results.h"
#include "server/store/store.h"

namespace warptune::server {

/// One method for each RPC of tuner.proto, which says what they mean. They throw Errors. Thread-safe.
class Service {
 public:
  /// The caller must own the database. The unfinished jobs in it resume: in an embedded server only when they are
  /// watched or submitted again, and in a replica never.
  Service(Options options, Host host);

  v1::Job submit_job(const v1::SubmitJobRequest& request);
  /// Returns when the job has ended, or soon after `wanted` turns false.
  void watch_job(int64_t id, const std::function<void(const v1::Job&)>& send, const Wanted& wanted);
  v1::Job get_job(int64_t id);
  v1::ListJobsResponse list_jobs(const v1::ListJobsRequest& request);
  v1::Job cancel_job(int64_t id);

  /// Throws kCancelled soon after `wanted` turns false.
  v1::LookupResponse lookup(const v1::LookupRequest& request, const Wanted& wanted = {});
  v1::ListCandidatesResponse list_candidates(const v1::ListCandidatesRequest& request);
  v1::ShowCandidateResponse show_candidate(const v1::ShowCandidateRequest& request, const Wanted& wanted = {});

  std::string get_artifact(const std::string& key);
  v1::PutArtifactResponse put_artifact(std::string_view bytes);
  v1::ArtifactKeys find_missing_artifacts(const v1::ArtifactKeys& request);
  void prepare_device(const v1::PrepareDeviceRequest& request);

  v1::ListResultsResponse list_results(const v1::ListResultsRequest& request);
  v1::ImportResultsResponse import_results(const v1::ImportResultsRequest& request);
  v1::Job record_timings(const v1::RecordTimingsRequest& request);
  v1::ProposeConfigsResponse propose_configs(const v1::ProposeConfigsRequest& request);
  v1::Removed forget_problems(const v1::ForgetProblemsRequest& request);
  v1::Removed prune_history(const v1::PruneHistoryRequest& request);
  v1::ListTrialsResponse list_trials(const v1::ListTrialsRequest& request);
  v1::ListDevicesResponse list_devices(const v1::ListDevicesRequest& request);

  /// The dashboard and the benchmarks need more than the RPCs give.
  [[nodiscard]] const Store& store() const { return store_; }
  [[nodiscard]] const JobTracker& jobs() const { return tracker_; }
  [[nodiscard]] const Results& results() const { return results_; }
  [[nodiscard]] const CustomKernels& custom_kernels() const { return custom_; }
  Devices& devices() { return devices_; }
  Precomputer& precomputer() { return precomputer_; }
  [[nodiscard]] Metrics& metrics() const { return *host_.metrics; }

  /// Whether any job is queued or running.
  [[nodiscard]] bool busy() const { return queue_.busy(); }

  /// Takes no more jobs, and gives the searches under way `drain` to end. It then ends those who watch a job, and the
  /// lookups that wait for a compile. The jobs stay for the next server.
  void close(std::chrono::milliseconds drain = {});

 private:
  /// The keys that a problem may be stored under.
  [[nodiscard]] std::vector<std::string> stored_lines_of(const v1::Problem& problem) const;
  /// The request's own description of its device counts only if the server does not know that device.
  Target target_of(const v1::LookupRequest& request);
  v1::LookupResponse answer(const v1::LookupRequest& request, const Wanted& wanted);
  /// Throws kFailedPrecondition on a replica.
  void require_writable() const;

  const Options options_;
  const Host host_;
  const jit::CubinCache cubins_;
  const std::vector<tuner::Recording> winners_;
  Store store_;
  Devices devices_;
  Libraries libraries_;
  Results results_;
  CustomKernels custom_;
  CompilesWithFiles compiler_;
  FirstChecks first_checks_;
  Lookup lookup_;
  Precomputer precomputer_;
  JobTracker tracker_;
  const JobContext jobs_;
  Queue queue_;
  UnfinishedJobs unfinished_;
  MissTracker misses_;
  /// Between a kernel's admission and its job's, nothing names it. Submissions share this lock, and removals own it.
  std::shared_mutex removal_mutex_;
  std::atomic<bool> closed_ = false;
  std::jthread upkeep_;
};

/// The service to use for one call. A replica's changes with its snapshot.
using CurrentService = std::function<std::shared_ptr<Service>()>;

}  // namespace warptune::server
