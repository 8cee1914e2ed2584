#include "server/jobs/miss_tracker.h"

#include <spdlog/spdlog.h>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "server/base/ticker.h"
#include "tuner/replay/replay_bench.h"

namespace warptune::server {

MissTracker::MissTracker(const JobContext& context, Queue& queue, const Options& options)
    : context_(context), queue_(queue), thread_(every(options.miss_interval, "misses", [this, &options] {
        const std::lock_guard round(round_mutex_);
        flush();
        if (options.tune_misses && !queue_.busy()) tune_next();
      })) {}

MissTracker::~MissTracker() {
  is_stopping_ = true;
  thread_ = {};
  try {
    flush();
  } catch (const std::exception& error) {
    spdlog::warn("misses: {}", error.what());
  }
}

void MissTracker::count(const std::string& problem, const std::string& device, int64_t known_search,
                        const v1::Capabilities& client) {
  const std::lock_guard lock(mutex_);
  for (const auto& [family, version] : client.library_versions()) {
    if (kernels::is_library(family)) library_versions_[family] = version;
  }
  Miss& miss = unstored_.try_emplace({problem, device}, Miss{problem, device}).first->second;
  ++miss.count;
  miss.last_unix_ms = unix_ms_now();
  miss.known_search = known_search;
}

void MissTracker::forget(const std::set<std::string>& problems, const std::string& device) {
  const auto is_named = [&](const Key& key) {
    return problems.contains(key.first) && (device.empty() || key.second == device);
  };
  const std::scoped_lock lock(round_mutex_, mutex_);
  std::erase_if(unstored_, [&](const auto& entry) { return is_named(entry.first); });
  std::erase_if(tried_, is_named);
}

void MissTracker::flush() {
  std::map<Key, Miss> taken;
  if (const std::lock_guard lock(mutex_); !unstored_.empty()) taken.swap(unstored_);
  std::vector<Miss> batch;
  batch.reserve(taken.size());
  for (auto& [key, miss] : taken) batch.push_back(std::move(miss));
  if (!batch.empty()) context_.store.misses.add(batch);
}

// Each is tried once in a run of the server, unless its job had to give way.
void MissTracker::tune_next() {
  // Reading the job throws if it has been pruned.
  if (const auto last = std::exchange(last_job_, std::nullopt);
      last && has_given_way(context_.tracker.get(last->first)))
    tried_.erase(last->second);
  constexpr int kLookedAtOnce = 100;
  for (const Miss& miss : context_.store.misses.most_frequent(static_cast<int>(tried_.size()) + kLookedAtOnce)) {
    const Key key(miss.problem, miss.device);
    if (is_stopping_) return;
    if (tried_.contains(key)) continue;
    if (std::optional<Task> task = task_for(miss)) {
      const std::optional<v1::Job> job = queue_.submit_if_idle(std::move(*task));
      if (!job) return;
      last_job_ = {job->id(), key};
    }
    tried_.insert(key);
    if (last_job_) return;
  }
}

std::optional<Task> MissTracker::task_for(const Miss& miss) const {
  try {
    v1::SubmitJobRequest request;
    *request.add_problems() = parse_problem(miss.problem);
    request.set_device(miss.device);
    if (request.problems(0).has_custom()) return std::nullopt;
    for (const std::lock_guard lock(mutex_); const auto& [family, version] : library_versions_) {
      v1::Library& library = *request.add_libraries();
      library.set_family(family);
      library.set_version(version);
    }
    Task task = make_task(request, context_);
    task.for_miss = true;
    const auto& recording = task.target.recording;
    if (!task.gpus.empty() || (recording && tuner::find_search(*recording, task.problems[0]) != nullptr)) return task;
  } catch (const Error& error) {
    spdlog::debug("cannot tune the miss {}: {}", miss.problem, error.what());
  }
  return std::nullopt;
}

}  // namespace warptune::server
