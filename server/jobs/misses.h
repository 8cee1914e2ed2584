// What clients asked for and did not find.
#pragma once

#include <chrono>
#include <functional>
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
class Misses {
 public:
  using MakeTask = std::function<Task(const v1::SubmitJobRequest&)>;

  /// With a `make_task`, it tunes the most wanted one whenever the queue is empty. The references must outlive it.
  Misses(Store& store, const Board& board, Queue& queue, MakeTask make_task, std::chrono::milliseconds interval);

  /// `known_search` is the store's version from before the lookup.
  void count(const std::string& problem, const std::string& device, int64_t known_search);

  /// Drops what it has in memory about these lines, on one device or with an empty `device` on all.
  void forget(const std::set<std::string>& problems, const std::string& device);

 private:
  using Key = std::pair<std::string, std::string>;

  void run(const std::stop_token& stop, std::chrono::milliseconds interval);
  void flush();
  void tune_next(const std::stop_token& stop);
  [[nodiscard]] std::optional<Task> task_for(const Miss& miss) const;

  Store& store_;
  const Board& board_;
  Queue& queue_;
  const MakeTask make_task_;

  std::mutex mutex_;
  std::map<Key, Miss> unstored_;

  std::mutex round_mutex_;  // The thread holds it while it is awake.
  std::set<Key> tried_;
  std::optional<std::pair<int64_t, Key>> last_job_;

  std::jthread thread_;
};

}  // namespace warptune::server
