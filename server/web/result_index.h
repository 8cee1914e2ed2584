// The current results in memory, so that no page reads more of the database than what is new.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/problem/filter.h"
#include "server/api/service.h"

namespace warptune::server::web {

/// A result, and what listings filter and sort it by.
struct Entry {
  explicit Entry(v1::Result from);

  [[nodiscard]] const v1::Trial& winner() const { return winner_of(result); }
  /// Whether `warptune tune --stale` would measure it again.
  [[nodiscard]] bool is_due() const { return result.stale() || is_disturbed(result); }
  [[nodiscard]] double tflops_of(const v1::Trial& trial) const;

  v1::Result result;  ///< Without the samples.
  ProblemFacts facts;
  std::string searched;  ///< The text that a search looks in, in lower case.
  double time_us = 0;
  double tflops = 0;
  double gb_per_s = 0;
  double share_of_limit = 0;
  /// The library's time over the own kernel's, or 0. For a custom kernel, the library is among its rivals.
  double ratio = 0;
  bool loses = false;  ///< The library's interval lies wholly below the own kernel's.
};

using Entries = std::vector<std::shared_ptr<const Entry>>;

/// The library's trial, or a blank one.
const v1::Trial& library_of(const v1::Result& result);

/// Thread-safe.
class ResultIndex {
 public:
  /// `service` must outlive it.
  explicit ResultIndex(Service& service) : service_(service) {}

  /// The stored and shipped results, in no order. The first call reads them all.
  std::shared_ptr<const Entries> current();

 private:
  void put(v1::Result result, Entries& entries);
  [[nodiscard]] std::string drivers() const;

  Service& service_;
  std::mutex mutex_;
  std::shared_ptr<const Entries> entries_;
  std::unordered_map<std::string, size_t> positions_;  // By device and problem.
  int64_t last_result_ = 0;
  int64_t last_job_ = 0;
  int64_t known_removals_ = 0;
  std::string drivers_;
};

}  // namespace warptune::server::web
