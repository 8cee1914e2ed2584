// Forgetting problems and pruning the history.
#pragma once

#include <atomic>
#include <functional>
#include <set>
#include <string>

#include "server/store/database.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

/// Ids are never used again. Failed checks stay known, so that a kernel that gave a wrong answer is not served again.
class Remover {
 public:
  explicit Remover(Database& database) : database_(database) {}

  /// Removes every search of these lines, on one device or with an empty `device` on all.
  /// Throws kFailedPrecondition if a job that has not ended has one of them.
  v1::Removed forget(const std::set<std::string>& problems, std::string_view device, bool dry_run);

  /// Removes the jobs that had ended by then, and the searches up to then that no job or current result needs.
  v1::Removed prune(int64_t until_unix_ms, bool dry_run);

  /// Changes after each removal. Whoever keeps results in memory must then read them again.
  [[nodiscard]] int64_t version() const { return version_; }

 private:
  v1::Removed remove(bool dry_run, const std::function<void(sql::Connection&, v1::Removed&)>& body);

  Database& database_;
  std::atomic<int64_t> version_ = 0;
};

}  // namespace warptune::server
