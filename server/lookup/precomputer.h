#pragma once

#include <mutex>
#include <stop_token>
#include <thread>

#include "server/lookup/lookup.h"

namespace warptune::server {

/// Keeps the store's cached answers and summaries up to date. A thread of its own replaces those that are damaged or
/// have another stamp. Until it has, exact lookups plan for themselves. Thread-safe.
class Precomputer {
 public:
  /// It catches up first. The references must outlive it.
  Precomputer(PrecomputedStore& store, const Devices& devices, const Lookup& lookup);
  ~Precomputer() { stop_.request_stop(); }
  Precomputer(const Precomputer&) = delete;
  Precomputer& operator=(const Precomputer&) = delete;

  /// Computes the rows of the results that have just become current. If they cannot be stored, the thread tries later.
  void catch_up();

  /// Does one round of the thread's work.
  void refresh();

 private:
  [[nodiscard]] Precomputed compute(const StoredSearch& search) const;

  PrecomputedStore& store_;
  const Devices& devices_;
  const Lookup& lookup_;
  const PrecomputedStore::Compute compute_ = [this](const StoredSearch& search) { return compute(search); };
  std::mutex catch_up_mutex_;
  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace warptune::server
