// Who runs which job, and when.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <thread>

#include "server/host.h"
#include "server/jobs/job_run.h"

namespace warptune::server {

/// Whether the job was stopped for the sake of another.
bool has_given_way(const v1::Job& job);

/// Jobs run in the order of their submission. Each GPU has a runner, so it measures one thing at a time, and one more
/// runner takes the jobs that need no GPU. Thread-safe.
class Queue {
 public:
  /// A GPU's worker ends when it has been idle for `worker_linger`. `host` must outlive this object.
  Queue(Workshop workshop, const Host& host, std::chrono::milliseconds worker_linger);
  ~Queue();

  /// The job is on disk when this returns, and any job for a miss is stopping. Throws kUnavailable after close().
  v1::Job submit(Task task);

  /// Does nothing if there is another job, or after close().
  std::optional<v1::Job> submit_if_idle(Task task);

  /// Starts the worker of one of these GPUs, which then ends as after a job.
  void prepare(const std::vector<tuner::Gpu>& gpus);

  /// Gives a running job a few seconds to stop. Does nothing to a job that has ended.
  void cancel(int64_t id);

  /// Whether any job is queued or running.
  [[nodiscard]] bool busy() const;

  /// Fails every job that has not ended, and waits for the runners.
  void close();

 private:
  enum class Halt { kShutdown, kCancelled, kGaveWay };
  struct Entry {
    int64_t id = 0;
    Task task;
    bool taken = false;
    Halt halt = Halt::kShutdown;  ///< Why it was stopped, if it was.
    std::stop_source stop;
  };
  using Entries = std::list<Entry>;

  v1::Job enqueue(Task task);
  void start_runner(const std::optional<tuner::Gpu>& gpu);
  void run_jobs(const std::optional<tuner::Gpu>& gpu);
  void run_job(Entry& entry, const std::optional<tuner::Gpu>& gpu, std::unique_ptr<tuner::Bench>& bench);

  /// Ends a job that was stopped before it had finished.
  void end_stopped(int64_t id, Halt halt);

  const Workshop workshop_;
  const Host& host_;
  const std::chrono::milliseconds worker_linger_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Entries entries_;
  std::set<int> to_prepare_;  // GPU ordinals.
  bool closed_ = false;
  std::map<int, std::thread> runners_;  // By GPU ordinal.
};

}  // namespace warptune::server
