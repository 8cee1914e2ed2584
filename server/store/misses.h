// The problems that clients asked to launch, and that had no exact answer.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/store/database.h"

namespace warptune::server {

struct Miss {
  std::string problem;
  std::string device;
  int64_t count = 0;
  int64_t last_unix_ms = 0;
  int64_t known_search = 0;  ///< SearchStore::newest_id() before the lookup. A later result cancels the miss.
};

class MissStore {
 public:
  explicit MissStore(Database& database) : database_(database) {}

  /// Adds to the counts. Only the 100,000 most frequent misses are kept.
  void add(std::span<const Miss> misses);

  /// A problem leaves this list when it gets a result.
  [[nodiscard]] std::vector<Miss> most_frequent(int limit) const;

 private:
  Database& database_;
};

}  // namespace warptune::server
