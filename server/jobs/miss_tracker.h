// What clients asked for and did not find.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>

#include "server/jobs/queue.h"

namespace warptune::server {

/// Counts misses in memory. A thread of its own stores them, and may tune them. Thread-safe.
class MissTracker {
 public:
  /// With `tune_misses`, it tunes the most frequent one whenever the queue is empty. The references must outlive it.
  MissTracker(const JobContext& context, Queue& queue, const Options& options);
  ~MissTracker();

  /// `known_search` is SearchStore::newest_id() from before the lookup.
  void count(const std::string& problem, const std::string& device, int64_t known_search,
             const v1::Capabilities& client);

  /// Drops what it has in memory about these lines, on one device or with an empty `device` on all.
  void forget(const std::set<std::string>& problems, const std::string& device);

 private:
  using Key = std::pair<std::string, std::string>;

  void flush();
  void tune_next();
  [[nodiscard]] std::optional<Task> task_for(const Miss& miss) const;

  const JobContext& context_;
  Queue& queue_;

  mutable std::mutex mutex_;
  std::map<Key, Miss> unstored_;
  std::map<std::string, uint64_t> library_versions_;  // Of each family, that of the last client that missed.

  std::mutex round_mutex_;  // The thread holds it while it is awake.
  std::set<Key> tried_;
  std::optional<std::pair<int64_t, Key>> last_job_;

  std::atomic<bool> is_stopping_ = false;
  std::jthread thread_;
};

}  // namespace warptune::server
