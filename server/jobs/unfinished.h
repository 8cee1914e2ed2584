// The jobs that an earlier server left unfinished.
#pragma once

#include <cstdint>
#include <mutex>
#include <set>

#include "server/jobs/queue.h"

namespace warptune::server {

/// Each stays queued, and stored as it is, until it is resumed or cancelled. So a server that lacks a job's GPU, or
/// that was started only to read, does it no harm. Thread-safe.
class UnfinishedJobs {
 public:
  /// The references must outlive it.
  UnfinishedJobs(const JobContext& context, Queue& queue);

  /// Resumes the jobs that this server can run.
  void resume_all();

  /// Throws if this server cannot run it. Both do nothing to any other job.
  void resume(int64_t id);
  void cancel(int64_t id);

 private:
  const JobContext& context_;
  Queue& queue_;

  std::mutex mutex_;
  std::set<int64_t> ids_;
};

}  // namespace warptune::server
