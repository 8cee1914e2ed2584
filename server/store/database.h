// The database file: opening it safely, and who may use which connection.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "server/store/sqlite.h"

namespace warptune::server {

/// 0 for an empty file. Throws kFailedPrecondition for a foreign one, or one from a newer release.
int64_t format_of(sql::Connection& db);

/// One connection does all writes and checkpoints. Readers have their own, so they never wait for it. Thread-safe.
class Database {
 public:
  /// With kWrite, brings a file that is absent, empty or older to today's format.
  /// Throws kFailedPrecondition for one that is foreign, damaged or from a newer release, and leaves it as it was.
  Database(std::filesystem::path file, sql::Connection::Access access);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  /// Runs `body` as one transaction, which is on disk when this returns. Once any connection has met damage, it throws.
  void write(const std::function<void(sql::Connection&)>& body);
  void checkpoint_every_write();

  /// Gives the file's unused pages back to the disk. The first call on a file rewrites it whole.
  void shrink();

  /// A reading connection, lent until the pointer is dropped.
  [[nodiscard]] std::shared_ptr<sql::Connection> reader();

 private:
  void migrate(int64_t format);

  std::filesystem::path file_;
  std::atomic<bool> is_damaged_ = false;
  std::mutex write_mutex_;
  sql::Connection writer_;  // It closes last, and so is the one to fold the log into the file.
  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<sql::Connection>> idle_readers_;
};

}  // namespace warptune::server
