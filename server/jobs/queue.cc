#include "server/jobs/queue.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "kernels/support/fail.h"

namespace warptune::server {
namespace {

constexpr int kRunnerWithoutGpu = -1;

bool runs_on(const Task& task, const std::optional<tuner::Gpu>& gpu) {
  return gpu ? std::ranges::count(task.gpus, gpu->ordinal, &tuner::Gpu::ordinal) > 0 : task.gpus.empty();
}

/// The first job meets the same error, and reports it.
std::unique_ptr<tuner::Bench> bench_if_possible(const Host& host, const tuner::Gpu& gpu) {
  try {
    return host.make_bench(gpu);
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

bool has_given_way(const v1::Job& job) {
  return job.state() == v1::Job::STATE_CANCELLED && job.status().code() == static_cast<int>(Code::kUnavailable);
}

Queue::Queue(Workshop workshop, const Host& host, std::chrono::milliseconds worker_linger)
    : workshop_(workshop), host_(host), worker_linger_(worker_linger) {}

Queue::~Queue() { close(); }

v1::Job Queue::submit(Task task) {
  // So that its results can still be looked up when the recording is gone.
  if (task.target.recording) workshop_.store.put_device(task.target.device);

  const std::lock_guard lock(mutex_);
  if (closed_) fail(Code::kUnavailable, "the server is shutting down; try again");
  for (Entry& entry : entries_) {
    if (entry.task.for_miss && entry.stop.request_stop()) entry.halt = Halt::kGaveWay;
  }
  return enqueue(std::move(task));
}

std::optional<v1::Job> Queue::submit_if_idle(Task task) {
  if (task.target.recording) workshop_.store.put_device(task.target.device);
  const std::lock_guard lock(mutex_);
  if (closed_ || !entries_.empty()) return std::nullopt;
  return enqueue(std::move(task));
}

v1::Job Queue::enqueue(Task task) {
  v1::Job job;
  job.set_kind(task.kind);
  job.set_device(task.target.device.name());
  job.set_problem_count(static_cast<int32_t>(task.problems.size()));
  job.set_for_miss(task.for_miss);
  job = workshop_.board.open(std::move(job));
  spdlog::info("job {}: {} problem(s) on {}", job.id(), job.problem_count(), job.device());
  if (task.gpus.empty()) start_runner(std::nullopt);
  for (const tuner::Gpu& gpu : task.gpus) start_runner(gpu);
  entries_.push_back({.id = job.id(), .task = std::move(task)});
  changed_.notify_all();
  return job;
}

void Queue::prepare(const std::vector<tuner::Gpu>& gpus) {
  const std::lock_guard lock(mutex_);
  if (closed_ || gpus.empty()) return;
  start_runner(gpus.front());
  to_prepare_.insert(gpus.front().ordinal);
  changed_.notify_all();
}

void Queue::cancel(int64_t id) {
  constexpr std::chrono::seconds kPatience{5};
  std::unique_lock lock(mutex_);
  const auto entry = std::ranges::find(entries_, id, &Entry::id);
  if (entry == entries_.end()) return;
  if (!entry->taken) {
    end_stopped(id, Halt::kCancelled);
    entries_.erase(entry);
    return;
  }
  entry->halt = Halt::kCancelled;
  entry->stop.request_stop();
  changed_.wait_for(lock, kPatience, [&] { return std::ranges::count(entries_, id, &Entry::id) == 0; });
}

bool Queue::busy() const {
  const std::lock_guard lock(mutex_);
  return !entries_.empty();
}

void Queue::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  for (Entry& entry : entries_) {
    entry.stop.request_stop();
    if (!entry.taken) end_stopped(entry.id, Halt::kShutdown);
  }
  entries_.remove_if([](const Entry& entry) { return !entry.taken; });
  std::map<int, std::thread> runners = std::exchange(runners_, {});
  changed_.notify_all();
  lock.unlock();
  for (auto& [ordinal, runner] : runners) runner.join();
}

void Queue::start_runner(const std::optional<tuner::Gpu>& gpu) {
  const int ordinal = gpu ? gpu->ordinal : kRunnerWithoutGpu;
  if (!runners_.contains(ordinal)) runners_.emplace(ordinal, std::thread([this, gpu] { run_jobs(gpu); }));
}

void Queue::run_jobs(const std::optional<tuner::Gpu>& gpu) {
  std::unique_ptr<tuner::Bench> bench;
  while (true) {
    std::unique_lock lock(mutex_);
    Entries::iterator entry;
    const bool woken = changed_.wait_for(lock, worker_linger_, [&] {
      entry = std::ranges::find_if(entries_, [&](const Entry& e) { return !e.taken && runs_on(e.task, gpu); });
      return closed_ || entry != entries_.end() || (gpu && to_prepare_.erase(gpu->ordinal) > 0);
    });
    if (closed_) return;
    const bool has_job = entry != entries_.end();
    if (has_job) entry->taken = true;
    lock.unlock();
    if (!woken) bench.reset();
    if (woken && !has_job && !bench && gpu) bench = bench_if_possible(host_, *gpu);
    if (!has_job) continue;
    run_job(*entry, gpu, bench);
    lock.lock();
    entries_.erase(entry);
    changed_.notify_all();
  }
}

void Queue::run_job(Entry& entry, const std::optional<tuner::Gpu>& gpu, std::unique_ptr<tuner::Bench>& bench) {
  const auto gpu_bench = [&]() -> tuner::Bench& {
    if (!bench && gpu) bench = host_.make_bench(*gpu);
    return *bench;
  };
  std::optional<Error> failure;
  try {
    JobRun run(workshop_, entry.id, entry.task, gpu_bench, entry.stop.get_token());
    if (!run.run()) {
      const std::lock_guard lock(mutex_);
      end_stopped(entry.id, entry.halt);
      return;
    }
    failure = run.failure();
  } catch (const Error& error) {
    failure = error;
    bench.reset();
  } catch (const std::exception& error) {
    failure = Error(Code::kInternal, error.what());
    bench.reset();
  }
  if (failure) {
    spdlog::warn("job {} failed: {}", entry.id, failure->what());
    workshop_.board.end(entry.id, v1::Job::STATE_FAILED, status_of(*failure));
  } else {
    spdlog::info("job {} is done", entry.id);
    workshop_.board.end(entry.id, v1::Job::STATE_DONE);
  }
}

void Queue::end_stopped(int64_t id, Halt halt) {
  Error error(Code::kUnavailable, "the server was stopped during the job; its results are kept, so submit the rest");
  if (halt == Halt::kCancelled) error = Error(Code::kCancelled, "the job was cancelled; its results so far are kept");
  if (halt == Halt::kGaveWay)
    error = Error(Code::kUnavailable, "the job gave way to another, and will be queued again");
  spdlog::info("job {}: {}", id, error.what());
  workshop_.board.end(id, halt == Halt::kShutdown ? v1::Job::STATE_FAILED : v1::Job::STATE_CANCELLED, status_of(error));
}

}  // namespace warptune::server
