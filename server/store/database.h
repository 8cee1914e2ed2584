// The database file: opening it safely, and who may use which connection.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/store/disk.h"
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

  /// Runs `body` as one transaction, which is on disk when this returns. It throws after any damage or loss.
  void write(const std::function<void(sql::Connection&)>& body);

  /// From now on, moves each write from the log into the file itself at once, as far as readers allow.
  void checkpoint_every_write();

  /// Gives the file's unused pages back to the disk. The first call on a file rewrites it whole.
  void shrink();

  /// A reading connection, lent until the pointer is dropped.
  [[nodiscard]] std::shared_ptr<sql::Connection> reader();

  /// One query on a reading connection, which is lent until the rows are dropped.
  template <class... Values>
  [[nodiscard]] sql::Rows query(std::string_view statement, const Values&... values) {
    std::shared_ptr<sql::Connection> connection = reader();
    sql::Rows rows = connection->query(statement, values...);
    rows.hold(std::move(connection));
    return rows;
  }

  /// Why writes would no longer reach the database of this name, as when it or its log has been deleted or replaced.
  /// Empty while they do. It looks at the files, waits for no write, and never turns empty again.
  [[nodiscard]] std::string loss();

  /// Takes no more writes, for `cause` unless there is a loss already. What was written is moved from the log into the
  /// file that was opened, and no log is left for a file that has taken its place.
  void stop_writing(const std::string& cause);

 private:
  void migrate(int64_t format);
  /// These two need the write mutex.
  void require_writable();
  void secure_log();

  std::filesystem::path file_;
  std::atomic<bool> is_damaged_ = false;
  std::mutex write_mutex_;
  sql::Connection writer_;  // It closes last, and so is the one to fold the log into the file.
  bool has_wal_ = false;
  bool is_log_secured_ = false;
  FileWatch watch_;
  std::mutex loss_mutex_;
  std::string loss_;
  std::mutex readers_mutex_;
  std::vector<std::unique_ptr<sql::Connection>> idle_readers_;
};

}  // namespace warptune::server
