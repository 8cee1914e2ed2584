#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "server/store/store.h"
#include "tuner/search/search.h"

namespace warptune::server {

/// Stores the trials of a search under way, and only then reports them, so that a crash loses none that was reported.
/// It does so on a thread of its own, a few times a second, so the GPU seldom waits for the disk.
class Journal {
 public:
  using Report = std::function<void(const tuner::SearchProgress&)>;

  /// `heading` is a result with no winner, which names any reference. `store` must outlive it.
  Journal(Store& store, JobStep step, v1::Result heading, Report report);

  void add(const tuner::SearchProgress& progress);

  /// Records that a trial which had passed has failed. It is stored at once if the database can be written.
  void add_failure(const v1::Trial& trial);

  /// Stores the remaining trials of a search that ends without an outcome. Does not throw.
  void close_and_flush();

 private:
  [[nodiscard]] bool is_rival(const v1::Trial& trial) const;
  void flush();
  void try_to_flush();

  Store& store_;
  const JobStep step_;
  const Report report_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();

  std::mutex flush_mutex_;
  std::mutex mutex_;
  v1::Result so_far_;
  tuner::SearchProgress progress_;
  std::vector<v1::Trial> unstored_;
  bool has_news_ = false;
  std::jthread thread_;
};

}  // namespace warptune::server
