#include "server/store/snapshot.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <fstream>

#include "kernels/support/fail.h"
#include "kernels/support/files.h"
#include "kernels/support/paths.h"
#include "server/store/checksums.h"
#include "server/store/database.h"
#include "server/store/format.h"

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

/// Whether `later` has the newest search of `earlier`, and so began as it or as a copy of it.
bool continues(sql::Connection& later, sql::Connection& earlier) {
  sql::Rows newest = earlier.query("SELECT id, problem, measured_unix_ms FROM searches ORDER BY id DESC LIMIT 1");
  if (!newest.next()) return true;
  sql::Rows same = later.query("SELECT 1 FROM searches WHERE id = ? AND problem = ? AND measured_unix_ms = ?",
                               newest.integer(0), newest.text(1), newest.integer(2));
  return same.next();
}

/// SQLite's header says that it is warptune's and not in WAL mode. Nothing else is read, so the rest may be damaged.
bool has_snapshot_header(const std::filesystem::path& file) {
  constexpr size_t kJournalByte = 18, kApplicationBytes = 68;
  std::array<char, 100> header{};
  std::ifstream(file, std::ios::binary).read(header.data(), header.size());
  return header[kJournalByte] == 1 && std::string_view(&header[kApplicationBytes], 4) == "WRPT";
}

/// The place of a snapshot. It may hold an earlier one, even if that is damaged, or if a server has opened it and
/// added no search. No server can open it while this object lives.
class SnapshotPlace {
 public:
  SnapshotPlace(const std::filesystem::path& file, sql::Connection& source) : file_(file) {
    std::error_code ignored;
    if (!std::filesystem::exists(file, ignored) || std::filesystem::is_empty(existing_database(file), ignored)) return;
    lock_.reset(std::fopen(lock_path(file).c_str(), "r+e"));
    if (lock_ && flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0)
      fail(Code::kInvalidArgument, "a server has {} open; name another file, or wait until it ends", file.string());
    if (!lock_ && has_snapshot_header(file)) return;
    try {
      if (sql::Connection held(file, kToRead); format_of(held) == 0 || continues(source, held)) return;
    } catch (const Error& error) {
      fail(Code::kInvalidArgument, "will not replace {}: {}", file.string(), error.what());
    }
    fail(Code::kInvalidArgument, "{} has results of its own, so it is not a backup; name another file", file.string());
  }

  void fill_with(const std::filesystem::path& draft) const {
    std::error_code error;
    for (const char* suffix : {"-wal", "-shm", "-journal"}) std::filesystem::remove(file_.string() + suffix, error);
    std::filesystem::rename(draft, file_, error);
    if (error) fail(Code::kFailedPrecondition, "cannot write {}: {}", file_.string(), error.message());
  }

 private:
  std::filesystem::path file_;
  std::unique_ptr<FILE, int (*)(FILE*)> lock_{nullptr, std::fclose};
};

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
  verify_checksums(db);
  return {.format = format,
          .results = db.integer("SELECT count(*) FROM best"),
          .trials = db.integer("SELECT count(*) FROM attempts"),
          .unfinished_jobs = db.integer("SELECT count(*) FROM jobs WHERE NOT ended")};
}

bool has_older_format(const std::filesystem::path& file) {
  sql::Connection db(existing_database(file), kToRead);
  return format_of_filled(db) < kFormat;
}

void write_snapshot(const std::filesystem::path& file, const std::filesystem::path& snapshot) {
  sql::Connection source(existing_database(file), kToRead);
  format_of_filled(source);
  std::error_code ignored;
  if (std::filesystem::equivalent(file, snapshot, ignored))
    fail(Code::kInvalidArgument, "{} is the database itself, not a backup; name another file", snapshot.string());
  const SnapshotPlace place(snapshot, source);
  const TemporaryFolder beside(snapshot.parent_path());
  const std::filesystem::path draft = beside.path() / snapshot.filename();
  {
    sql::Connection copy(draft, sql::Connection::Access::kWrite);
    copy.execute("PRAGMA locking_mode = EXCLUSIVE");  // The copy starts in the source's mode, and may be on NFS.
    source.copy_to(copy);
    copy.execute("SELECT count(*) FROM sqlite_master; PRAGMA journal_mode = DELETE");
    try {
      copy.verify(sql::Connection::Depth::kQuick);
      verify_checksums(copy);
    } catch (const Error&) {
      source.verify(sql::Connection::Depth::kQuick);  // It is the one to name, if it is the cause.
      verify_checksums(source);
      throw;
    }
  }
  std::filesystem::permissions(draft, std::filesystem::status(file).permissions(), ignored);
  place.fill_with(draft);
  sync_folder(snapshot.parent_path());
}

}  // namespace warptune::server
