#include "server/jobs/queue.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "core/base/fail.h"
#include "server/jobs/priorities.h"
#include "server/jobs/yielding_bench.h"

namespace warptune::server {
namespace {

constexpr int kRunnerWithoutGpu = -1;
constexpr int kWeigher = -2;

/// No GPU stands for the runner of the jobs that need none.
bool runs_on(const std::vector<tuner::Gpu>& gpus, const std::optional<tuner::Gpu>& gpu) {
  return gpu ? std::ranges::count(gpus, gpu->ordinal, &tuner::Gpu::ordinal) > 0 : gpus.empty();
}

/// What `work` throws, if anything.
std::optional<Error> failure_of(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return Error(Code::kInternal, error.what());
  }
}

void throw_first(const std::vector<v1::ProblemError>& errors, size_t problem_count) {
  if (errors.empty()) return;
  const v1::Status& first = errors.front().status();
  const auto code = static_cast<Code>(first.code());
  if (problem_count == 1) throw Error(code, first.message());
  fail(code, "{} of {} problems failed; the first, '{}': {}", errors.size(), problem_count, errors.front().problem(),
       first.message());
}

JobStep step_at(int64_t job_id, const Task& task, size_t position) {
  return {job_id, static_cast<int64_t>(position), task.problems[position].name(), task.problems[position].count()};
}

Error shutting_down() { return {Code::kUnavailable, "the server is shutting down; try again"}; }

void count_finished(v1::Job& job) { job.set_finished_count(job.finished_count() + 1); }

}  // namespace

Error given_way() { return {Code::kUnavailable, "the job gave way to another, and will be queued again"}; }

Error cancellation() { return {Code::kCancelled, "the job was cancelled; its results so far are kept"}; }

bool has_given_way(const v1::Job& job) {
  return job.state() == v1::Job::STATE_CANCELLED && job.status().code() == static_cast<int>(Code::kUnavailable);
}

Queue::Queue(const JobContext& context, const Host& host, const Options& options)
    : context_(context), host_(host), options_(options) {}

Queue::~Queue() { close(); }

void Queue::check_room(int64_t problems) const {
  const std::lock_guard lock(mutex_);
  check_room_while_locked(problems);
}

void Queue::check_room_while_locked(int64_t problems) const {
  if (closed_) throw shutting_down();
  if (std::ssize(entries_) < options_.most_jobs && problems_held_ + problems <= options_.most_problems) return;
  fail(Code::kResourceExhausted,
       "the queue has no room for {} more problem(s): it holds {} jobs of at most {}, with {} problems of at most {}; "
       "wait, or cancel some",
       problems, entries_.size(), options_.most_jobs, problems_held_, options_.most_problems);
}

v1::Job Queue::submit(Task task) {
  Lock lock(mutex_);
  if (const int64_t earlier = context_.store.jobs.id_of(task.idempotency_key)) return context_.tracker.get(earlier);
  check_room_while_locked(std::ssize(task.problems));
  v1::Job job = open(std::move(task));
  // A job for a miss starts only in an empty queue.
  if (Entry& first = entries_.begin()->second; first.task.for_miss) {
    halt(first, given_way(), /*has_failed=*/false);
    end_if_over(first.id, lock);
  }
  return job;
}

std::optional<v1::Job> Queue::submit_if_idle(Task task) {
  const std::lock_guard lock(mutex_);
  if (closed_ || !entries_.empty()) return std::nullopt;
  return open(std::move(task));
}

void Queue::resume(int64_t id, Task task) {
  const std::vector<int64_t> finished = context_.store.jobs.finished_positions(id);
  const bool has_errors = !context_.store.jobs.errors(id).empty();
  context_.tracker.reopen(id);
  const std::chrono::duration<double> spent(task.total_budget ? context_.store.jobs.seconds_spent(id) : 0);
  spdlog::info("job {} resumes, with {} of {} problem(s) finished", id, finished.size(), task.problems.size());
  Lock lock(mutex_);
  if (closed_) throw shutting_down();
  enter(id, std::move(task), finished);
  entries_.at(id).spent = spent;
  entries_.at(id).has_errors = has_errors;
  end_if_over(id, lock);
}

v1::Job Queue::open(Task task) {
  // So that its results can still be looked up when the recording is gone.
  if (task.target.recording) context_.store.devices.put(task.target.device);
  v1::Job job;
  job.set_kind(task.kind);
  job.set_device(task.target.device.name());
  job.set_problem_count(static_cast<int32_t>(task.problems.size()));
  job.set_for_miss(task.for_miss);
  job.set_priority(task.priority);
  job.set_client(task.idempotency_key.client);
  job.set_warning(task.libraries.warning);
  job = context_.tracker.open(std::move(job), task.request, task.idempotency_key);
  spdlog::info("job {}: {} problem(s) on {}", job.id(), job.problem_count(), job.device());
  enter(job.id(), std::move(task), {});
  return job;
}

void Queue::enter(int64_t id, Task task, const std::vector<int64_t>& finished) {
  v1::SubmitJobRequest().Swap(&task.request);  // It is stored, and may be large.
  if (!task.libraries.warning.empty()) spdlog::warn("job {}: {}", id, task.libraries.warning);
  Entry& entry = entries_[id] = {.id = id, .task = std::move(task)};
  const std::set<size_t> passed_over(finished.begin(), finished.end());
  for (size_t position = 0; position < entry.task.problems.size(); ++position) {
    if (!passed_over.contains(position)) entry.order.push_back(position);
  }
  problems_held_ += std::ssize(entry.task.problems);
  entry.awaits_weighing = is_weighed(entry.task);
  entry.awaits_weighing ? start_runner(kWeigher, [this] { weigh_jobs(); }) : put_on_schedule(entry);
  if (entry.task.gpus.empty()) start_runner(kRunnerWithoutGpu, [this] { run_steps(std::nullopt); });
  for (const tuner::Gpu& gpu : entry.task.gpus) start_runner(gpu.ordinal, [this, gpu] { run_steps(gpu); });
  show_load();
  changed_.notify_all();
}

void Queue::put_on_schedule(Entry& entry) {
  std::vector<std::string> keys;
  for (const size_t position : entry.order) keys.push_back(search_key(entry.task, position));
  scheduler_.add(entry.id, entry.task.idempotency_key.client, entry.task.priority, std::move(keys));
}

std::shared_future<void> Queue::run_urgently(const std::vector<tuner::Gpu>& gpus,
                                             std::function<void(tuner::Bench&)> work) {
  const std::lock_guard lock(mutex_);
  if (closed_) throw shutting_down();
  for (const tuner::Gpu& gpu : gpus) start_runner(gpu.ordinal, [this, gpu] { run_steps(gpu); });
  urgent_.push_back({gpus, std::move(work)});
  changed_.notify_all();
  return urgent_.back().done.get_future().share();
}

void Queue::cancel(int64_t id) {
  constexpr std::chrono::seconds kLongestWait{5};
  Lock lock(mutex_);
  if (!entries_.contains(id)) return;
  halt(entries_.at(id), cancellation(), /*has_failed=*/false);
  end_if_over(id, lock);
  changed_.wait_for(lock, kLongestWait, [&] { return !entries_.contains(id); });
}

bool Queue::busy() const {
  const std::lock_guard lock(mutex_);
  return !entries_.empty();
}

void Queue::close(std::chrono::milliseconds drain) {
  Lock lock(mutex_);
  closed_ = true;
  for (UrgentWork& each : std::exchange(urgent_, {})) each.done.set_exception(std::make_exception_ptr(shutting_down()));
  changed_.notify_all();
  changed_.wait_for(lock, drain, [&] { return searches_under_way_ == 0; });
  for (auto& [id, entry] : entries_) entry.stop.request_stop();
  std::map<int, std::thread> runners = std::exchange(runners_, {});
  lock.unlock();
  for (auto& [ordinal, runner] : runners) runner.join();
  context_.tracker.close();
}

void Queue::halt(Entry& entry, const Error& why, bool has_failed) {
  if (entry.halt) return;
  entry.halt = why;
  entry.has_failed = has_failed;
  entry.awaits_weighing = false;
  entry.stop.request_stop();
  scheduler_.withdraw(entry.id);
}

void Queue::end_if_over(int64_t id, Lock& lock) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = found->second;
  if (entry.at_work > 0 || entry.awaits_weighing || scheduler_.has_waiting(id) || (entry.is_cut_off && !entry.halt))
    return;
  record_end(entry);
  scheduler_.remove(id);
  problems_held_ -= std::ssize(entry.task.problems);
  auto ended = entries_.extract(found);
  show_load();
  changed_.notify_all();
  lock.unlock();
  ended = {};  // This waits for a thread.
  lock.lock();
}

void Queue::record_end(const Entry& entry) {
  const std::optional<Error> error = entry.halt || !entry.has_errors ? entry.halt : failure_of([&] {
    throw_first(context_.store.jobs.errors(entry.id), entry.task.problems.size());
  });
  if (!error) {
    spdlog::info("job {} is done", entry.id);
    return context_.tracker.end(entry.id, v1::Job::STATE_DONE);
  }
  const bool is_cancelled = entry.halt && !entry.has_failed;
  spdlog::log(is_cancelled ? spdlog::level::info : spdlog::level::warn, "job {} {}: {}", entry.id,
              is_cancelled ? "has stopped" : "failed", error->what());
  context_.tracker.end(entry.id, is_cancelled ? v1::Job::STATE_CANCELLED : v1::Job::STATE_FAILED, status_of(*error));
}

void Queue::show_load() { context_.metrics.set_load(std::ssize(entries_), searches_under_way_); }

void Queue::start_runner(int key, const std::function<void()>& body) {
  if (!runners_.contains(key)) runners_.emplace(key, std::thread(body));
}

void Queue::weigh_jobs() {
  Lock lock(mutex_);
  while (true) {
    auto next = entries_.end();
    changed_.wait(lock, [&] {
      next = std::ranges::find_if(entries_, [](const auto& each) { return each.second.awaits_weighing; });
      return closed_ || next != entries_.end();
    });
    if (closed_) return;
    Entry& entry = next->second;
    ++entry.at_work;
    lock.unlock();
    const std::vector<double> weights = weights_of(entry.task, entry.stop.get_token());
    lock.lock();
    --entry.at_work;
    if (!entry.stop.stop_requested()) {
      std::ranges::stable_sort(entry.order, std::greater(), [&](size_t position) { return weights[position]; });
      for (const size_t position : entry.order) entry.weights.push_back(weights[position]);
      entry.awaits_weighing = false;
      put_on_schedule(entry);
      changed_.notify_all();
    }
    end_if_over(entry.id, lock);
  }
}

void Queue::compile_ahead(const Entry& entry, const std::stop_token& stop) {
  constexpr size_t kMostAhead = 32;
  for (size_t rank = 0; rank < entry.order.size() && !stop.stop_requested(); ++rank) {
    Lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return rank < entry.reached + kMostAhead; })) return;
    if (rank < entry.reached) continue;
    lock.unlock();
    const v1::Problem& problem = entry.task.problems[entry.order[rank]];
    // The problem's own search will meet the same error, and report it.
    if (const auto error =
            failure_of([&] { tuner::compile_ahead(problem, entry.task.target.device, context_.compiler, stop); }))
      spdlog::debug("cannot compile ahead for {}: {}", problem.text(), error->what());
  }
}

tuner::Bench& Queue::bench_with(const std::vector<std::string>& libraries, const tuner::Gpu& gpu,
                                Worker& worker) const {
  if (worker.bench && std::ranges::includes(worker.libraries, libraries)) return *worker.bench;
  worker = {};  // It must let go of the GPU first.
  worker = {host_.make_bench(gpu, libraries), libraries};
  return *worker.bench;
}

void Queue::run_steps(const std::optional<tuner::Gpu>& gpu) {
  Worker worker;
  Lock lock(mutex_);
  while (!closed_) {
    std::optional<JobScheduler::Step> next;
    const bool is_needed = changed_.wait_for(lock, options_.worker_linger, [&] {
      if (closed_ || (gpu && urgent_work_for(*gpu) != urgent_.end())) return true;
      next = scheduler_.take([&](int64_t id) { return runs_on(entries_.at(id).task.gpus, gpu); });
      return next.has_value();
    });
    if (next) {
      run_step(*next, gpu, worker, lock);
    } else if (!is_needed) {
      lock.unlock();
      worker = {};
      lock.lock();
    } else if (gpu) {
      do_urgent_work(*gpu, worker, lock);
    }
  }
}

void Queue::run_step(JobScheduler::Step next, const std::optional<tuner::Gpu>& gpu, Worker& worker, Lock& lock) {
  Entry& entry = entries_.at(next.job);
  const Task& task = entry.task;
  const auto budget =
      task.total_budget ? share_of(*task.total_budget, entry.spent, entry.weights, next.rank) : task.options.budget;
  const auto is_given_up = [&] {
    const std::lock_guard guard(mutex_);
    return entry.halt.has_value();
  };
  if (!entry.compiler.joinable() && gpu && task.kind == v1::JOB_KIND_TUNE)
    entry.compiler = std::jthread([this, &entry](const std::stop_token& stop) { compile_ahead(entry, stop); });
  entry.reached = std::max(entry.reached, next.rank);
  entry.spent += budget;
  ++entry.at_work;
  ++searches_under_way_;
  show_load();
  changed_.notify_all();
  lock.unlock();

  const auto start = std::chrono::steady_clock::now();
  StepRun::Ending ending;
  const std::optional<Error> failure = failure_of([&] {
    const JobStep step = step_at(entry.id, task, entry.order[next.rank]);
    std::optional<YieldingBench> yielding;
    if (gpu) {
      yielding.emplace(bench_with(task.libraries.files, *gpu, worker), [&] {
        Lock guard(mutex_);
        return do_urgent_work(*gpu, worker, guard);
      });
    }
    ending = StepRun(context_, {task, step, budget, entry.stop.get_token(), is_given_up})
                 .run(yielding ? &*yielding : nullptr);
  });
  if (failure) worker = {};
  if (ending.is_finished) context_.tracker.update(entry.id, count_finished);

  lock.lock();
  entry.spent += std::chrono::steady_clock::now() - start - budget;
  if (failure) halt(entry, *failure, /*has_failed=*/true);
  entry.is_cut_off |= !ending.is_finished;
  entry.has_errors |= ending.is_finished && ending.result_id == 0;
  if (ending.result_id != 0) share(next, ending.result_id, lock);
  scheduler_.finish(next);
  --entry.at_work;
  --searches_under_way_;
  show_load();
  changed_.notify_all();
  end_if_over(next.job, lock);
}

std::list<Queue::UrgentWork>::iterator Queue::urgent_work_for(const tuner::Gpu& gpu) {
  return std::ranges::find_if(urgent_, [&](const UrgentWork& each) { return runs_on(each.gpus, gpu); });
}

bool Queue::do_urgent_work(const tuner::Gpu& gpu, Worker& worker, Lock& lock) {
  for (bool has_worked = false;;) {
    const auto next = urgent_work_for(gpu);
    if (next == urgent_.end()) return has_worked;
    has_worked |= next->work != nullptr;
    UrgentWork urgent = std::move(*next);
    urgent_.erase(next);
    lock.unlock();
    const std::optional<Error> failure = failure_of([&] {
      tuner::Bench& bench = bench_with({}, gpu, worker);
      if (urgent.work) urgent.work(bench);
    });
    failure ? urgent.done.set_exception(std::make_exception_ptr(*failure)) : urgent.done.set_value();
    lock.lock();
  }
}

void Queue::share(JobScheduler::Step next, int64_t result_id, Lock& lock) {
  std::vector<JobStep> steps;
  const std::vector<JobScheduler::Step> equals = scheduler_.equal_to(next);
  for (const JobScheduler::Step& equal : equals) {
    const Entry& entry = entries_.at(equal.job);
    steps.push_back(step_at(entry.id, entry.task, entry.order[equal.rank]));
  }
  // If this cannot be stored, they stay in line: a search of their own can wait for the disk.
  if (steps.empty() || failure_of([&] { context_.store.jobs.share_result(result_id, steps); })) return;
  for (const JobScheduler::Step& equal : equals) scheduler_.stop_waiting(equal);
  for (const JobStep& step : steps) context_.tracker.update(step.job_id, count_finished);
  for (const JobStep& step : steps) end_if_over(step.job_id, lock);
}

}  // namespace warptune::server
