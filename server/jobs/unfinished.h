// The jobs that an earlier server left unfinished.
#pragma once

#include <cstdint>
#include <functional>
#include <mutex>
#include <set>

#include "server/jobs/queue.h"

namespace warptune::server {

/// Each stays queued, and stored as it is, until it is resumed or cancelled. So a server that lacks a job's GPU, or
/// that was started only to read, does it no harm. Thread-safe.
class UnfinishedJobs {
 public:
  using MakeTask = std::function<Task(const v1::SubmitJobRequest&)>;

  /// The references must outlive it.
  UnfinishedJobs(Store& store, JobTracker& tracker, Queue& queue, MakeTask make_task);

  /// Resumes the jobs that this server can run.
  void resume_all();

  /// Throws if this server cannot run it. Both do nothing to any other job.
  void resume(int64_t id);
  void cancel(int64_t id);

 private:
  Store& store_;
  JobTracker& tracker_;
  Queue& queue_;
  const MakeTask make_task_;

  std::mutex mutex_;
  std::set<int64_t> ids_;
};

}  // namespace warptune::server
