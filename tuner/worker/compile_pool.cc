#include "tuner/worker/compile_pool.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "kernels/jit/cubin_cache.h"
#include "tuner/worker/worker_process.h"

namespace warptune::tuner {
namespace {

using CubinPointer = std::shared_ptr<const jit::Cubin>;

constexpr size_t kRecentCubins = 1024;
/// CUTLASS takes a hundred times as long as our own code.
constexpr int kDeadlineFactorForUsersCode = 5;
constexpr size_t kLeastLookupProcesses = 8;
constexpr size_t kProcessesForExactLookups = 2;
constexpr std::chrono::milliseconds kReapPeriod{20};

jit::PendingCubin ready_cubin(CubinPointer cubin) {
  std::promise<CubinPointer> promise;
  promise.set_value(std::move(cubin));
  return promise.get_future().share();
}

std::exception_ptr compile_cancelled() {
  return std::make_exception_ptr(Error(Code::kCancelled, "the compile was cancelled"));
}

wire::Source to_wire(const jit::Source& source) {
  wire::Source message;
  message.set_text(source.text);
  message.set_architecture(source.architecture);
  message.set_toolchain(static_cast<int>(source.toolchain));
  message.set_wants_ptx(source.wants_ptx);
  message.mutable_options()->Add(source.options.begin(), source.options.end());
  message.set_entry(source.entry);
  message.mutable_files()->insert(source.files.begin(), source.files.end());
  message.mutable_include_folders()->Add(source.include_folders.begin(), source.include_folders.end());
  message.set_shown_folder(source.shown_folder);
  return message;
}

class CompilePool final : public jit::Compiler {
 public:
  CompilePool(const WorkerOptions& options, size_t processes)
      : options_(options),
        cache_(options.cache_dir),
        ahead_{.role = "compile-ahead", .limit = processes},
        lookups_{.role = "compile",
                 .limit = std::max(processes, kLeastLookupProcesses) + kProcessesForExactLookups,
                 .reserved = kProcessesForExactLookups},
        reaper_([this] { reap(); }) {}

  ~CompilePool() override {
    ending_.request_stop();
    reaper_.join();
    for (ProcessGroup* group : {&ahead_, &lookups_}) {
      for (std::thread& thread : group->threads) thread.join();
    }
    for (auto& [key, task] : tasks_) task.promise.set_exception(compile_cancelled());
  }

  jit::PendingCubin request(const jit::Source& source, jit::Urgency urgency, std::stop_token stop) override {
    const std::string key = jit::key_of(source);
    // A lookup's client will fetch the cubin from the disk, so for a lookup only the disk counts.
    CubinPointer cubin = urgency >= jit::Urgency::kLookup ? nullptr : recall(key);
    if (!cubin) cubin = cache_.find(key);

    const std::lock_guard lock(mutex_);
    if (cubin) {
      remember(cubin);
      return ready_cubin(cubin);
    }
    Compile& task = tasks_.try_emplace(key, key, source).first->second;
    if (std::ranges::find(task.requesters, stop) == task.requesters.end()) task.requesters.push_back(std::move(stop));
    if (!task.started && (task.queue == nullptr || urgency > task.urgency)) enqueue(task, urgency);
    return task.pending;
  }

 private:
  struct Compile;
  using CompileQueue = std::list<Compile*>;

  struct Compile {
    Compile(std::string key, jit::Source source) : key(std::move(key)), source(std::move(source)) {}

    [[nodiscard]] bool abandoned() const { return std::ranges::all_of(requesters, &std::stop_token::stop_requested); }

    const std::string key;
    const jit::Source source;
    std::promise<CubinPointer> promise;
    const jit::PendingCubin pending = promise.get_future().share();
    std::vector<std::stop_token> requesters;
    jit::Urgency urgency = jit::Urgency::kAhead;
    CompileQueue* queue = nullptr;
    CompileQueue::iterator place;
    bool started = false;
  };

  struct IdleProcess {
    std::unique_ptr<WorkerProcess> process;
    Deadline expiry;
  };

  /// Lookups have processes of their own, which no job fills and which are not niced.
  struct ProcessGroup {
    const char* role;
    size_t limit;
    size_t reserved = 0;  ///< So many of `limit` take only urgent tasks.
    CompileQueue urgent;
    CompileQueue later;
    size_t busy = 0;
    std::deque<IdleProcess> idle;  ///< The longest idle is first.
    std::vector<std::thread> threads;

    [[nodiscard]] size_t queued() const { return urgent.size() + later.size(); }
    [[nodiscard]] bool can_start() const { return !urgent.empty() || (!later.empty() && busy + reserved < limit); }
  };

  CubinPointer recall(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = recent_.find(key);
    return found != recent_.end() ? found->second : nullptr;
  }

  /// The caller holds the lock.
  void remember(const CubinPointer& cubin) {
    if (recent_.emplace(cubin->key, cubin).second) recent_order_.push_back(cubin->key);
    if (recent_order_.size() <= kRecentCubins) return;
    recent_.erase(recent_order_.front());
    recent_order_.pop_front();
  }

  /// The caller holds the lock.
  void enqueue(Compile& task, jit::Urgency urgency) {
    ProcessGroup& group = urgency >= jit::Urgency::kLookup ? lookups_ : ahead_;
    if (task.queue != nullptr) task.queue->erase(task.place);
    task.urgency = urgency;
    task.queue =
        urgency == jit::Urgency::kNeeded || urgency == jit::Urgency::kExactLookup ? &group.urgent : &group.later;
    task.place = task.queue->insert(task.queue->end(), &task);
    if (group.threads.size() < std::min(group.limit, group.busy + group.queued())) {
      group.threads.emplace_back([this, &group] { run(group); });
    }
    changed_.notify_all();
  }

  /// The caller holds the lock, and the task has not started.
  void drop(Compile& task) {
    task.queue->erase(task.place);
    task.promise.set_exception(compile_cancelled());
    tasks_.erase(tasks_.find(task.key));
  }

  void run(ProcessGroup& group) {
    std::unique_lock lock(mutex_);
    while (changed_.wait(lock, ending_.get_token(), [&] { return group.can_start(); }) && !ending_.stop_requested()) {
      Compile& task = *(group.urgent.empty() ? group.later : group.urgent).front();
      if (task.abandoned()) {
        drop(task);
        continue;
      }
      task.queue->erase(task.place);
      task.started = true;
      ++group.busy;
      std::unique_ptr<WorkerProcess> process;
      if (!group.idle.empty()) {
        process = std::move(group.idle.back().process);
        group.idle.pop_back();
      }

      lock.unlock();
      CubinPointer cubin;
      std::exception_ptr error;
      try {
        cubin = produce(task, group.role, process);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();

      if (ending_.stop_requested()) return;
      --group.busy;
      if (process)
        group.idle.push_back({std::move(process), std::chrono::steady_clock::now() + options_.compiler_idle});
      if (cubin) {
        task.promise.set_value(cubin);
      } else {
        task.promise.set_exception(error);
      }
      tasks_.erase(tasks_.find(task.key));
      changed_.notify_all();
    }
  }

  CubinPointer produce(const Compile& task, const char* role, std::unique_ptr<WorkerProcess>& process) {
    CubinPointer cubin = cache_.find(task.key);  // Another server may have made it while it waited.
    if (!cubin) {
      try {
        cubin = retry_if_killed([&] {
          if (!process || !process->alive())
            process = std::make_unique<WorkerProcess>(options_.program, std::vector<std::string>{role});
          return compile_in(*process, task);
        });
      } catch (const WorkerLost& lost) {
        const std::string defect = std::string("the compiler failed: ") + lost.what();
        return std::make_shared<const jit::Cubin>(jit::Cubin{.key = task.key, .defect = defect});
      }
      if (!jit::is_worth_keeping(task.source, *cubin)) return cubin;
      cache_.store(*cubin);
    }
    const std::lock_guard lock(mutex_);
    remember(cubin);
    return cubin;
  }

  CubinPointer compile_in(WorkerProcess& process, const Compile& task) const {
    wire::Request request;
    request.set_call(wire::Request::CALL_COMPILE);
    *request.mutable_source() = to_wire(task.source);
    request.set_artifacts(cache_.artifacts().folder());
    const int factor = task.source.toolchain == jit::Toolchain::kOwn ? 1 : kDeadlineFactorForUsersCode;
    const std::stop_callback interrupt(ending_.get_token(), [&process] { process.interrupt(); });
    CubinPointer cubin = jit::decode_entry(task.key, process.call(request, factor * options_.compile_deadline).cubin());
    if (!cubin) {
      throw Error(Code::kFailedPrecondition, "the compiler has changed since the server started; restart the server");
    }
    return cubin;
  }

  /// Drops what nobody wants any more, and ends idle processes. It sleeps while there is neither a task nor a process.
  void reap() {
    const std::stop_token ending = ending_.get_token();
    const auto has_work = [this] { return !tasks_.empty() || !ahead_.idle.empty() || !lookups_.idle.empty(); };
    while (!ending.stop_requested()) {
      std::vector<IdleProcess> expired;  // It is declared first, so that they end after the lock is released.
      std::unique_lock lock(mutex_);
      changed_.wait(lock, ending, has_work);
      changed_.wait_for(lock, ending, kReapPeriod, [] { return false; });
      for (auto next = tasks_.begin(); next != tasks_.end();) {
        Compile& task = (next++)->second;
        if (!task.started && task.abandoned()) drop(task);
      }
      for (ProcessGroup* group : {&ahead_, &lookups_}) {
        while (!group->idle.empty() && group->idle.front().expiry < std::chrono::steady_clock::now()) {
          expired.push_back(std::move(group->idle.front()));
          group->idle.pop_front();
        }
      }
    }
  }

  const WorkerOptions options_;
  const jit::CubinCache cache_;
  std::stop_source ending_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::map<std::string, Compile> tasks_;  ///< The queued and running compiles, by key.
  std::map<std::string, CubinPointer> recent_;
  std::deque<std::string> recent_order_;
  ProcessGroup ahead_;
  ProcessGroup lookups_;
  std::thread reaper_;
};

}  // namespace

std::unique_ptr<jit::Compiler> make_compile_pool(const WorkerOptions& options, int processes) {
  return std::make_unique<CompilePool>(options, std::max(processes, 1));
}

}  // namespace warptune::tuner
