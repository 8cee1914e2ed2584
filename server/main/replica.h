#pragma once

#include <memory>
#include <mutex>
#include <thread>

#include "server/api/service.h"

namespace warptune::server {

/// Serves a snapshot, and the next one when the file is replaced. It works on a copy of its own, so the file may lie
/// anywhere, be of an older format, and go away in the middle of a call. Thread-safe.
class Replica {
 public:
  /// Throws if the snapshot cannot be opened. A later one that cannot, or that is a new, empty database, is logged,
  /// and the one before it stays.
  Replica(Options options, Host host);

  [[nodiscard]] std::shared_ptr<Service> current() const;

 private:
  void follow_file();

  const Options options_;
  Host host_;
  std::string file_state_;
  mutable std::mutex mutex_;
  std::shared_ptr<Service> current_;
  std::jthread follower_;
};

}  // namespace warptune::server
