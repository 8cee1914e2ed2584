#include "server/store/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include "kernels/support/fail.h"
#include "kernels/support/files.h"
#include "kernels/support/paths.h"
#include "server/store/database.h"

namespace warptune::server {
namespace {

constexpr auto kToRead = sql::Connection::Access::kRead;

std::filesystem::path existing_database(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored))
    fail(Code::kNotFound, "there is no database {}; name one with --db", file.string());
  return file;
}

int64_t format_of_filled(sql::Connection& db) {
  const int64_t format = format_of(db);
  if (format == 0) db.refuse_as_foreign();
  return format;
}

/// A server leaves a lock file beside its database, and never beside a snapshot.
void check_replaceable(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return;
  try {
    if (!std::filesystem::exists(lock_path(file), ignored)) {
      sql::Connection db(existing_database(file), kToRead);
      if (format_of(db) == 0 || db.integer("SELECT journal_mode != 'wal' FROM pragma_journal_mode") != 0) return;
    }
  } catch (const Error& error) {
    fail(Code::kInvalidArgument, "will not replace {}: {}", file.string(), error.what());
  }
  fail(Code::kInvalidArgument, "{} is a server's database, not a backup; name another file", file.string());
}

void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

Contents check_database(const std::filesystem::path& file) {
  sql::Connection db(existing_database(file), kToRead);
  const int64_t format = format_of(db);
  if (format == 0) return {};
  db.verify(sql::Connection::Depth::kFull);
  return {.format = format,
          .results = db.integer("SELECT count(*) FROM best"),
          .trials = db.integer("SELECT count(*) FROM attempts"),
          .unfinished_jobs = db.integer("SELECT count(*) FROM jobs WHERE NOT ended")};
}

void write_snapshot(const std::filesystem::path& file, const std::filesystem::path& snapshot) {
  sql::Connection source(existing_database(file), kToRead);
  format_of_filled(source);
  check_replaceable(snapshot);
  const TemporaryFolder beside(snapshot.parent_path());
  const std::filesystem::path draft = beside.path() / snapshot.filename();
  {
    sql::Connection copy(draft, sql::Connection::Access::kWrite);
    copy.execute("PRAGMA locking_mode = EXCLUSIVE");  // The copy starts in the source's mode, and may be on NFS.
    source.copy_to(copy);
    copy.execute("SELECT count(*) FROM sqlite_master; PRAGMA journal_mode = DELETE");
    try {
      copy.verify(sql::Connection::Depth::kQuick);
    } catch (const Error&) {
      source.verify(sql::Connection::Depth::kQuick);  // It is the one to name, if it is the cause.
      throw;
    }
  }
  std::error_code error;
  std::filesystem::permissions(draft, std::filesystem::status(file).permissions(), error);
  std::filesystem::rename(draft, snapshot, error);
  if (error) fail(Code::kFailedPrecondition, "cannot write {}: {}", snapshot.string(), error.message());
  sync_folder(snapshot.parent_path());
}

}  // namespace warptune::server
