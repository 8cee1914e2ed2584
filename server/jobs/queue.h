// The jobs that have not ended, and the threads that run them.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "server/base/host.h"
#include "server/jobs/scheduler.h"
#include "server/jobs/step_run.h"

namespace warptune::server {

/// These are the reasons for which a job is stopped.
Error given_way();
Error cancellation();

/// Whether the job was stopped for the sake of another.
bool has_given_way(const v1::Job& job);

/// Each GPU has a runner, which searches one problem at a time, of whichever job the JobScheduler says. One more runner
/// takes the jobs that need no GPU, and another puts problems in order of weight. Thread-safe.
class Queue {
 public:
  /// The references must outlive it.
  Queue(const JobContext& context, const Host& host, const Options& options);
  ~Queue();

  /// The job is on disk when this returns, and any job for a miss is stopping. A repeated request gets its first job.
  /// Throws kResourceExhausted if too much is waiting, and kUnavailable after close().
  v1::Job submit(Task task);

  /// Throws as submit() would for so many problems, before the work of making their task.
  void check_room(int64_t problems) const;

  /// Does nothing if there is another job, or after close().
  std::optional<v1::Job> submit_if_idle(Task task);

  /// Goes on with a job that an earlier server left unfinished, and that the tracker has. Throws if it cannot yet.
  void resume(int64_t id, Task task);

  /// Has one of these GPUs do a short piece of work before all jobs, and between two measurements of a search under
  /// way. The future throws what the work threw, or kUnavailable if the queue closes first. With no `work`, it
  /// only starts the GPU's worker, which then ends as after a job.
  std::shared_future<void> run_urgently(const std::vector<tuner::Gpu>& gpus, std::function<void(tuner::Bench&)> work);

  /// Gives a running job a few seconds to stop. Does nothing to a job that has ended.
  void cancel(int64_t id);

  /// Whether any job is queued or running.
  [[nodiscard]] bool busy() const;

  /// Starts no further search, gives those under way `drain` to end, and stops them. The jobs stay for the next server.
  void close(std::chrono::milliseconds drain = {});

 private:
  struct Entry {
    int64_t id = 0;
    Task task;
    std::vector<size_t> order;  ///< The positions of the problems that had no outcome when it came, as they are taken.
    std::vector<double> weights;  ///< They are in the same order.
    bool awaits_weighing = false;
    int at_work = 0;                         ///< How many runners are using it.
    std::chrono::duration<double> spent{0};  ///< It includes the whole budgets of the searches under way.
    std::optional<Error> halt;               ///< Why it ends early.
    bool has_failed = false;                 ///< Whether `halt` is a failure rather than a cancellation.
    bool has_errors = false;                 ///< Whether any of its problems has an error.
    bool is_cut_off = false;                 ///< The server stops, and a search of it did not end.
    std::stop_source stop;
    size_t reached = 0;  ///< The furthest place in `order` whose search has started.
    std::jthread compiler;
  };
  struct UrgentWork {
    std::vector<tuner::Gpu> gpus;
    std::function<void(tuner::Bench&)> work;
    std::promise<void> done;
  };
  /// What a runner has of its GPU.
  struct Worker {
    std::unique_ptr<tuner::Bench> bench;
    std::vector<std::string> libraries;  ///< Those that it was started with.
  };
  using Lock = std::unique_lock<std::mutex>;

  void check_room_while_locked(int64_t problems) const;
  v1::Job open(Task task);
  void enter(int64_t id, Task task, const std::vector<int64_t>& finished);
  void put_on_schedule(Entry& entry);
  void halt(Entry& entry, const Error& why, bool has_failed);
  /// It lets go of the lock for a while.
  void end_if_over(int64_t id, Lock& lock);
  void record_end(const Entry& entry);
  void show_load();

  void start_runner(int key, const std::function<void()>& body);
  void weigh_jobs();
  /// Keeps the compiler busy with a job's coming problems while the GPU measures the present one. It has a thread of
  /// its own, because choosing what to compile takes a while. What has not been compiled at `stop` is dropped.
  void compile_ahead(const Entry& entry, const std::stop_token& stop);
  /// Starts a bench unless the worker has one with these libraries. A process can hold only one copy of each.
  tuner::Bench& bench_with(const std::vector<std::string>& libraries, const tuner::Gpu& gpu, Worker& worker) const;
  void run_steps(const std::optional<tuner::Gpu>& gpu);
  void run_step(JobScheduler::Step next, const std::optional<tuner::Gpu>& gpu, Worker& worker, Lock& lock);
  std::list<UrgentWork>::iterator urgent_work_for(const tuner::Gpu& gpu);
  /// Does all that there is for this GPU, and returns whether any used the bench. It lets go of the lock for a while.
  bool do_urgent_work(const tuner::Gpu& gpu, Worker& worker, Lock& lock);
  /// Gives a result to the other problems that wait for the same search.
  void share(JobScheduler::Step next, int64_t result_id, Lock& lock);

  const JobContext& context_;
  const Host& host_;
  const Options& options_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<int64_t, Entry> entries_;
  JobScheduler scheduler_;
  int64_t problems_held_ = 0;
  int searches_under_way_ = 0;
  std::list<UrgentWork> urgent_;
  bool closed_ = false;
  std::map<int, std::thread> runners_;  // By GPU ordinal.
};

}  // namespace warptune::server
