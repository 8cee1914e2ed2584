// The state of every job, for those who ask and those who watch.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "server/store/store.h"
#include "warptune/error.h"

namespace warptune::server {

v1::Status status_of(const Error& error);

/// A job goes from queued to running to one of done, failed and cancelled; it may skip running. Its start, its end
/// and its steps are stored, and its progress is only in memory. Thread-safe.
class JobTracker {
 public:
  explicit JobTracker(Store& store);

  /// Stores a new job as queued, and returns it with its id.
  v1::Job open(v1::Job job, const v1::SubmitJobRequest& request, const IdempotencyKey& idempotency_key);

  /// Tracks a job that an earlier server left unfinished as queued, and stores nothing.
  void track_unfinished(v1::Job job);

  /// Notes that such a job goes on.
  void reopen(int64_t id);

  /// From now on, those who watch a job that has not ended get kUnavailable.
  void close();

  /// Changes a job that has not ended, and wakes its watchers.
  void update(int64_t id, const std::function<void(v1::Job&)>& change);

  /// Does not throw: if the end cannot be stored, it is shown all the same, and stored as soon as it can be.
  void end(int64_t id, v1::Job::State state, const v1::Status& status = {});

  /// Returns the job with its results and errors so far. Throws kNotFound.
  [[nodiscard]] v1::Job get(int64_t id) const;

  [[nodiscard]] Page<v1::Job> list(int64_t cursor, int limit) const;

  /// Calls `send` with the job now and after each change, until the job has ended or `wanted` turns false.
  /// Changes that come faster than they are sent are merged. Only an ended job has results. Throws kNotFound.
  void watch(int64_t id, const std::function<void(const v1::Job&)>& send, const std::function<bool()>& wanted) const;

 private:
  struct Live {
    v1::Job job;
    int64_t version = 1;
  };

  [[nodiscard]] std::optional<v1::Job> live_job(int64_t id) const;
  void store_end(const v1::Job& job);

  Store& store_;
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::map<int64_t, Live> live_;  ///< A job stays until its end is stored.
  bool closed_ = false;
  std::jthread retrier_;
};

}  // namespace warptune::server
