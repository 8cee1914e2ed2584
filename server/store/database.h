// The database file: its format, and who may use which connection.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "server/store/sqlite.h"

namespace warptune::server {

/// One connection does all writes and checkpoints. Readers have their own, so they never wait for it. Thread-safe.
class Database {
 public:
  /// With kWrite, creates the tables in a file that is absent or empty.
  /// Throws kFailedPrecondition for a foreign file or one from a newer release, and leaves it as it was.
  Database(std::filesystem::path file, sql::Connection::Access access);

  /// Runs `body` as one transaction, which is on disk when this returns.
  void write(const std::function<void(sql::Connection&)>& body);

  /// A reading connection, lent until the pointer is dropped.
  [[nodiscard]] std::shared_ptr<sql::Connection> reader();

 private:
  std::filesystem::path file_;
  std::mutex write_mutex_;
  sql::Connection writer_;  // It closes last, and so is the one to fold the log into the file.
  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<sql::Connection>> idle_readers_;
};

}  // namespace warptune::server
