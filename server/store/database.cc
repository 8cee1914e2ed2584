#include "server/store/database.h"

#include <spdlog/spdlog.h>

#include "kernels/support/fail.h"
#include "server/store/disk.h"
#include "server/store/format.h"

namespace warptune::server {
namespace {

constexpr int64_t kApplicationId = 0x57525054;  // "WRPT"

/// Reading all of a larger one would hold up the first lookup. Its damage shows when it is met.
constexpr uintmax_t kLargestCheckedAtStart = 32 << 20;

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
    : file_(std::move(file)), writer_(file_, access, &is_damaged_) {
  const bool writable = access == sql::Connection::Access::kWrite;
  const bool is_remote = is_on_network_disk(file_);
  writer_.checkpoint_on_close(false);  // A file that is refused stays as it is.
  // In this mode SQLite reads a log that the file has brought along without shared memory.
  if (writable && is_remote) writer_.execute("PRAGMA locking_mode = EXCLUSIVE");
  const int64_t format = format_of(writer_);
  if (!writable) {
    if (format == 0) writer_.refuse_as_foreign();
    if (format == kFormat) return;
    fail(Code::kFailedPrecondition, "the database {} has an older format; run `warptune results --db` on it first",
         file_.string());
  }
  std::error_code ignored;
  if (format < kFormat || std::filesystem::file_size(file_, ignored) <= kLargestCheckedAtStart)
    writer_.verify(sql::Connection::Depth::kQuick);
  writer_.execute(is_remote ? "PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL"
                            : "PRAGMA journal_mode = WAL");
  writer_.execute(
      "PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864; SELECT count(*) FROM sqlite_master");
  writer_.checkpoint_on_close(true);
  if (format < kFormat) migrate(format);
}

Database::~Database() {
  if (is_damaged_) writer_.checkpoint_on_close(false);
}

void Database::migrate(int64_t format) {
  write([format](sql::Connection& db) {
    upgrade_tables(db, format);
    db.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, kFormat));
  });
  if (format > 0) spdlog::info("brought {} from format {} to {}", file_.string(), format, kFormat);
}

void Database::write(const std::function<void(sql::Connection&)>& body) {
  const std::lock_guard lock(write_mutex_);
  if (is_damaged_) writer_.refuse_as_damaged();
  sql::Transaction transaction(writer_);
  body(writer_);
  transaction.commit();
}

void Database::checkpoint_every_write() {
  const std::lock_guard lock(write_mutex_);
  writer_.execute("PRAGMA wal_autocheckpoint = 1");
}

void Database::shrink() {
  constexpr int64_t kIncremental = 2;
  const std::lock_guard lock(write_mutex_);
  if (is_damaged_) writer_.refuse_as_damaged();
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
  if (!connection) connection = std::make_unique<sql::Connection>(file_, sql::Connection::Access::kRead, &is_damaged_);
  return {connection.release(), [this](sql::Connection* lent) {
            const std::lock_guard lock(readers_mutex_);
            idle_readers_.emplace_back(lent);
          }};
}

}  // namespace warptune::server
