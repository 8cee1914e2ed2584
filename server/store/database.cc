#include "server/store/database.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "core/base/fail.h"
#include "server/store/format.h"
#include "server/store/temporary.h"

namespace warptune::server {
namespace {

constexpr int64_t kApplicationId = 0x57525054;  // "WRPT"

/// Scanning a larger file would delay the first lookup, so its damage is found when it is read.
constexpr uintmax_t kLargestCheckedAtStart = 32 << 20;

[[noreturn]] void refuse_as_lost(const std::string& cause) {
  fail(Code::kFailedPrecondition, "{} while the server had it open, so nothing more can be stored; restart the server",
       cause);
}

std::filesystem::path prepared(std::filesystem::path file, sql::Connection::Access access) {
  if (access == sql::Connection::Access::kWrite && temporary_vfs_for(file) == nullptr) prepare_database_file(file);
  return file;
}

}  // namespace

int64_t format_of(sql::Connection& db) {
  const int64_t application = db.integer("PRAGMA application_id");
  const int64_t version = db.integer("PRAGMA user_version");
  if (application == 0 && version == 0 && db.integer("SELECT count(*) FROM sqlite_master") == 0) return 0;
  if (application != kApplicationId || version < kOldestFormat) db.refuse_as_foreign();
  if (version > kFormat) {
    fail(Code::kFailedPrecondition,
         "the database {} has format {}, and this release reads up to format {}; upgrade warptune, or name another "
         "file with --db",
         db.file(), version, kFormat);
  }
  return version;
}

Database::Database(std::filesystem::path file, sql::Connection::Access access)
    : file_(prepared(std::move(file), access)), writer_(file_, access, &is_damaged_) {
  const bool writable = access == sql::Connection::Access::kWrite;
  const bool is_named = temporary_vfs_for(file_) == nullptr;
  const bool is_remote = is_named && is_on_network_disk(file_);
  writer_.checkpoint_on_close(false);  // A file that is refused stays as it is.
  // In this mode SQLite reads a log that the file has brought along without shared memory.
  if (writable && is_remote) writer_.execute("PRAGMA locking_mode = EXCLUSIVE");
  const int64_t format = format_of(writer_);
  if (!writable) {
    if (format == 0) writer_.refuse_as_foreign();
    if (format == kFormat) return;
    fail(Code::kFailedPrecondition, "the database {} has an older format; run `warptune serve --db` on it once",
         file_.string());
  }
  std::error_code ignored;
  if (format < kFormat || std::filesystem::file_size(file_, ignored) <= kLargestCheckedAtStart)
    writer_.verify(sql::Connection::Depth::kQuick);
  if (is_named) restrict_database_files(file_);
  writer_.execute(is_remote ? "PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL"
                            : "PRAGMA journal_mode = WAL");
  writer_.execute(
      "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864; SELECT count(*) FROM sqlite_master");
  writer_.checkpoint_on_close(true);
  has_wal_ = !is_remote;
  if (is_named) watch_ = FileWatch(file_, has_wal_);
  if (format < kFormat) migrate(format);
}

Database::~Database() {
  if (is_damaged_) writer_.checkpoint_on_close(false);
  if (!loss().empty()) secure_log();
}

std::string Database::loss() {
  std::string change = watch_.change();
  if (change.empty() && has_wal_ && !writer_.has_wal_header()) change = file_.string() + " was overwritten";
  const std::lock_guard lock(loss_mutex_);
  if (loss_.empty()) loss_ = change;
  return loss_;
}

void Database::stop_writing(const std::string& cause) {
  if (const std::lock_guard lock(loss_mutex_); loss_.empty()) loss_ = cause;
  const std::lock_guard lock(write_mutex_);
  secure_log();
}

void Database::secure_log() {
  if (std::exchange(is_log_secured_, true) || !has_wal_) return;
  writer_.checkpoint_on_close(false);  // That would remove the log by name, and it may be another's by now.
  const bool is_overwritten = !writer_.has_wal_header();
  try {
    if (!is_overwritten && !is_damaged_) writer_.execute("PRAGMA wal_checkpoint(TRUNCATE)");
  } catch (const Error& error) {
    spdlog::error("the latest writes may be lost: {}", error.what());
  }
  if (is_overwritten || !watch_.database_is_in_place()) watch_.remove_logs();
}

void Database::require_writable() {
  if (const std::string cause = loss(); !cause.empty()) {
    secure_log();
    refuse_as_lost(cause);
  }
  if (is_damaged_) writer_.refuse_as_damaged();
}

void Database::migrate(int64_t format) {
  write([format](sql::Connection& db) {
    format == 0 ? create_tables(db) : upgrade_from_format_2(db);
    db.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kFormat));
  });
  if (format > 0) spdlog::info("brought {} from format {} to {}", file_.string(), format, kFormat);
}

void Database::write(const std::function<void(sql::Connection&)>& body) {
  const std::lock_guard lock(write_mutex_);
  require_writable();
  writer_.transact(body);
  if (!loss().empty()) require_writable();
}

void Database::checkpoint_every_write() {
  const std::lock_guard lock(write_mutex_);
  writer_.execute("PRAGMA wal_autocheckpoint = 1");
}

void Database::shrink() {
  constexpr int64_t kIncremental = 2;
  const std::lock_guard lock(write_mutex_);
  require_writable();
  writer_.execute(writer_.integer("PRAGMA auto_vacuum") == kIncremental ? "PRAGMA incremental_vacuum"
                                                                        : "PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
  // A reader that stays must not hold up the writes. A later checkpoint then shortens the file.
  writer_.execute(fmt::format("PRAGMA busy_timeout = 200; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {}",
                              writer_.integer("PRAGMA busy_timeout")));
}

std::shared_ptr<sql::Connection> Database::reader() {
  std::unique_ptr<sql::Connection> connection;
  if (const std::lock_guard lock(readers_mutex_); !idle_readers_.empty()) {
    connection = std::move(idle_readers_.back());
    idle_readers_.pop_back();
  }
  if (!connection) {
    // It would open other files than the rest have.
    if (const std::string cause = loss(); !cause.empty()) refuse_as_lost(cause);
    connection = std::make_unique<sql::Connection>(file_, sql::Connection::Access::kRead, &is_damaged_);
  }
  return {connection.release(), [this](sql::Connection* lent) {
            const std::lock_guard lock(readers_mutex_);
            idle_readers_.emplace_back(lent);
          }};
}

}  // namespace warptune::server
