#include "server/store/sqlite.h"

#include <sqlite3.h>

#include <cerrno>

#include "core/base/fail.h"
#include "server/store/temporary.h"

namespace warptune::server::sql {

bool Rows::next() {
  const int status = sqlite3_step(statement_.get());
  connection_.check(status);
  return status == SQLITE_ROW;
}

int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_.get(), column); }

double Rows::real(int column) const { return sqlite3_column_double(statement_.get(), column); }

std::string Rows::text(int column) const { return std::string(bytes(column)); }

std::string_view Rows::bytes(int column) const {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return start == nullptr ? "" : std::string_view(start, sqlite3_column_bytes(statement_.get(), column));
}

Rows::Type Rows::type(int column) const { return static_cast<Type>(sqlite3_column_type(statement_.get(), column)); }

int Rows::columns() const { return sqlite3_column_count(statement_.get()); }

void Rows::parse(int column, google::protobuf::MessageLite& value) const {
  const std::string_view blob = bytes(column);
  if (!value.ParseFromArray(blob.data(), static_cast<int>(blob.size()))) connection_.check(SQLITE_CORRUPT);
}

void Rows::bind(std::nullopt_t) { connection_.check(sqlite3_bind_null(statement_.get(), ++bound_)); }
void Rows::bind(int64_t value) { connection_.check(sqlite3_bind_int64(statement_.get(), ++bound_, value)); }
void Rows::bind(double value) { connection_.check(sqlite3_bind_double(statement_.get(), ++bound_, value)); }

void Rows::bind(std::string_view value) {
  const char* text = value.empty() ? "" : value.data();  // A null pointer would bind NULL.
  connection_.check(sqlite3_bind_text64(statement_.get(), ++bound_, text, value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Rows::bind(const google::protobuf::MessageLite& value) {
  const std::string bytes = value.SerializeAsString();
  connection_.check(sqlite3_bind_blob64(statement_.get(), ++bound_, bytes.data(), bytes.size(), SQLITE_TRANSIENT));
}

Connection::Connection(const std::filesystem::path& file, Access access, std::atomic<bool>* is_damaged)
    : file_(file), is_damaged_(is_damaged), handle_(nullptr, sqlite3_close) {
  constexpr int kBusyTimeoutMs = 10'000;
  const int mode = access == Access::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(file.c_str(), &handle, mode | SQLITE_OPEN_NOMUTEX, temporary_vfs_for(file));
  handle_.reset(handle);
  check(status);
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&open_file_));
}

void Connection::execute(const std::string& script) {
  check(sqlite3_exec(handle_.get(), script.c_str(), nullptr, nullptr, nullptr));
}

void Connection::transact(const std::function<void(Connection&)>& body) {
  run("BEGIN IMMEDIATE");
  try {
    body(*this);
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);  // It fails if SQLite has done so itself.
    throw;
  }
}

int64_t Connection::last_row_id() const { return sqlite3_last_insert_rowid(handle_.get()); }

Statement Connection::prepared(std::string_view text) {
  auto kept = statements_.find(text);
  if (kept == statements_.end()) {
    sqlite3_stmt* made = nullptr;
    check(sqlite3_prepare_v3(handle_.get(), text.data(), static_cast<int>(text.size()), SQLITE_PREPARE_PERSISTENT,
                             &made, nullptr));
    kept = statements_.emplace(text, Statement(made, sqlite3_finalize)).first;
  }
  return {kept->second.get(), sqlite3_reset};
}

void Connection::checkpoint_on_close(bool does) {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, does ? 0 : 1, nullptr);
}

bool Connection::has_wal_header() const {
  constexpr int kWriteVersionOffset = 18, kWalVersion = 2;
  char version = 0;
  const int status = open_file_->pMethods->xRead(open_file_, &version, 1, kWriteVersionOffset);
  return status == SQLITE_IOERR_READ || version == kWalVersion;
}

void Connection::verify(Depth depth) {
  Rows rows = query(depth == Depth::kQuick ? "PRAGMA quick_check(1)" : "PRAGMA integrity_check(1)");
  const std::string finding = rows.next() ? rows.text(0) : "";
  if (finding != "ok") refuse_as_damaged(finding.substr(finding.rfind('\n') + 1));
}

void Connection::copy_to(Connection& target) {
  sqlite3_backup* backup = sqlite3_backup_init(target.handle_.get(), "main", handle_.get(), "main");
  if (backup == nullptr) return target.check(sqlite3_errcode(target.handle_.get()));
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status == SQLITE_CORRUPT) refuse_as_damaged();
  target.check(status);
}

void Connection::refuse_as_foreign() const {
  fail(Code::kFailedPrecondition, "{} is not a warptune database; name another file with --db", file_);
}

void Connection::refuse_as_damaged(std::string_view finding) const {
  if (is_damaged_ != nullptr) *is_damaged_ = true;
  fail(Code::kFailedPrecondition, "the database {} is damaged{}; restore a backup, or name another file with --db",
       file_, finding.empty() ? "" : fmt::format(" ({})", finding));
}

void Connection::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE) return;
  // SQLite keeps the cause of a failed read or write only at times, and it is still in errno.
  const int cause = status != SQLITE_IOERR ? 0 : errno;
  if (status == SQLITE_FULL || cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
    throw TransientError(Code::kResourceExhausted,
                         fmt::format("the disk or quota that holds the database {} is full; free some space", file_));
  switch (status) {
    case SQLITE_NOTADB:
      refuse_as_foreign();
    case SQLITE_CORRUPT:
      refuse_as_damaged();
    case SQLITE_CANTOPEN:
    case SQLITE_READONLY:
      fail(Code::kFailedPrecondition, "cannot use the database {}: {}; check the path, its permissions and free space",
           file_, sqlite3_errstr(status));
    case SQLITE_BUSY:
      throw TransientError(Code::kFailedPrecondition,
                           fmt::format("another program keeps the database {} locked; close it", file_));
    case SQLITE_IOERR:
      fail(Code::kInternal, "cannot read or write the database {}; check that its disk works and has free space",
           file_);
    default:
      fail(Code::kInternal, "the database {} failed: {}", file_, sqlite3_errmsg(handle_.get()));
  }
}

}  // namespace warptune::server::sql
