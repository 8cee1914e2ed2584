#include "server/store/snapshot.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <fstream>

#include "core/base/draft.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/output_file.h"
#include "core/base/paths.h"
#include "server/store/checksums.h"
#include "server/store/database.h"
#include "server/store/disk.h"
#include "server/store/format.h"

namespace warptune::server {
namespace {

constexpr auto kToRead = sql::Connection::Access::kRead;

std::filesystem::path existing_database(const std::filesystem::path& file) {
  std::error_code error;
  if (std::filesystem::is_regular_file(file, error)) return file;
  if (error == std::errc::permission_denied)
    fail(Code::kFailedPrecondition, "cannot read the database {}: {}; run this as its owner", file.string(),
         error.message());
  fail(Code::kNotFound, "there is no database {}; name one with --db", file.string());
}

sql::Connection open_filled(const std::filesystem::path& file) {
  sql::Connection db(existing_database(file), kToRead);
  if (format_of(db) == 0) db.refuse_as_foreign();
  return db;
}

void verify_whole(sql::Connection& db, sql::Connection::Depth depth) {
  db.verify(depth);
  verify_checksums(db);
}

/// Fills `target` with a checked copy that needs no log beside it.
void copy_checked(sql::Connection& source, const TemporaryDatabase& target) {
  sql::Connection copy(target.path(), sql::Connection::Access::kWrite);
  copy.execute("PRAGMA journal_mode = OFF");
  source.copy_to(copy);
  copy.execute("SELECT count(*) FROM sqlite_master; PRAGMA journal_mode = OFF");  // It has taken the source's mode.
  try {
    verify_whole(copy, sql::Connection::Depth::kQuick);
  } catch (const Error&) {
    verify_whole(source, sql::Connection::Depth::kQuick);  // It is the one to name, if it is the cause.
    throw;
  }
}

/// What a database shares with its copies.
std::string identity_of(sql::Connection& db) {
  if (format_of(db) == kOldestFormat) return identity_of_format_2(db);
  sql::Rows identity = db.query("SELECT id FROM identity");
  return identity.next() ? identity.text(0) : "";
}

/// Whether two copies of one database have each gone on by themselves: the newest search id that both still have is
/// another search in each.
bool have_diverged(sql::Connection& later, sql::Connection& earlier) {
  for (sql::Rows old = earlier.query("SELECT id, measured_unix_ms, device FROM searches ORDER BY id DESC");
       old.next();) {
    sql::Rows same = later.query("SELECT measured_unix_ms, device FROM searches WHERE id = ?", old.integer(0));
    if (same.next()) return same.integer(0) != old.integer(1) || same.text(1) != old.text(2);
  }
  return false;
}

/// Throws unless `source` is a later state of `held`, so that replacing `held` loses only what was removed on purpose.
void require_continuation(sql::Connection& source, sql::Connection& held) {
  if (format_of(held) == 0 || last_search_id(held) == 0) return;
  if (identity_of(held) == identity_of(source) && last_search_id(source) >= last_search_id(held) &&
      !have_diverged(source, held))
    return;
  fail(Code::kInvalidArgument, "it has results of its own, which {} never had; name another file, or remove it first",
       source.file());
}

/// Throws unless `file` is absent, empty or an earlier snapshot of `source`. No server can open it while the returned
/// lock is held.
Descriptor claim_snapshot_place(const std::filesystem::path& file, sql::Connection& source) {
  refuse_database_companion(file);
  Descriptor lock(open(lock_path(file).c_str(), O_RDWR | O_CLOEXEC));
  if (lock && flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
    fail(Code::kInvalidArgument, "a server has {} open; name another file, or wait until it ends", file.string());
  std::error_code ignored;
  if (!std::filesystem::exists(file, ignored)) return lock;
  if (!std::filesystem::is_regular_file(file, ignored))
    fail(Code::kInvalidArgument, "{} is not a regular file; name the snapshot's file", file.string());
  std::atomic<bool> is_damaged = false;
  try {
    sql::Connection held(file, kToRead, &is_damaged);
    require_continuation(source, held);
  } catch (const Error& error) {
    // A damaged snapshot cannot say whose it is. It is worth more than an empty one only.
    if (!is_damaged || lock || !peek_header(file).is_snapshot || last_search_id(source) == 0) {
      const std::string_view cause = error.what();  // Its own remedy is about --db.
      fail(Code::kInvalidArgument, "will not replace {}: {}; name another file, or remove it first", file.string(),
           cause.substr(0, cause.rfind("; ")));
    }
  }
  return lock;
}

}  // namespace

FileHeader peek_header(const std::filesystem::path& file) {
  constexpr size_t kJournalAt = 18, kVersionAt = 60, kApplicationAt = 68;
  std::array<char, 100> header{};
  std::ifstream(file, std::ios::binary).read(header.data(), header.size());
  if (std::string_view(&header[kApplicationAt], 4) != "WRPT") return {};
  const uint32_t big_endian_version = std::bit_cast<std::array<uint32_t, 25>>(header)[kVersionAt / 4];
  return {.is_older = ntohl(big_endian_version) < kFormat, .is_snapshot = header[kJournalAt] == 1};
}

Contents check_database(const std::filesystem::path& file) {
  sql::Connection db(existing_database(file), kToRead);
  const int64_t format = format_of(db);
  if (format == 0) return {};
  verify_whole(db, sql::Connection::Depth::kFull);
  return {.format = format,
          .results = db.integer("SELECT count(*) FROM best"),
          .trials = db.integer("SELECT count(*) FROM attempts"),
          .unfinished_jobs = db.integer("SELECT count(*) FROM jobs WHERE NOT ended")};
}

bool has_older_format(const std::filesystem::path& file) {
  sql::Connection db = open_filled(file);
  return format_of(db) < kFormat;
}

int64_t last_search_id(sql::Connection& db) {
  return db.integer("SELECT seq FROM sqlite_sequence WHERE name = 'searches'");
}

std::unique_ptr<TemporaryDatabase> working_copy_of(const std::filesystem::path& file) {
  sql::Connection source = open_filled(file);
  auto copy = std::make_unique<TemporaryDatabase>(make_unnamed_file(), std::filesystem::absolute(file).native());
  copy_checked(source, *copy);
  return copy;
}

void write_snapshot(const std::filesystem::path& file, const std::filesystem::path& snapshot) {
  sql::Connection source = open_filled(file);
  std::error_code ignored;
  if (std::filesystem::equivalent(file, snapshot, ignored))
    fail(Code::kInvalidArgument, "{} is the database itself, not a backup; name another file", snapshot.string());
  write_snapshot(source, snapshot);
}

void write_snapshot(sql::Connection& source, const std::filesystem::path& snapshot) {
  const std::filesystem::path file = database_path(snapshot.native());
  const Descriptor lock = claim_snapshot_place(file, source);
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  Draft draft(file, S_IRUSR | S_IWUSR);
  // An earlier snapshot passes on its mode and group. A first one takes the database's, if it can have both.
  struct stat model{};
  if (stat(file.c_str(), &model) == 0) {
    fstat(draft.file().get(), &model);
  } else if (stat(source.file().c_str(), &model) != 0 || (fchown(draft.file().get(), model.st_uid, model.st_gid) != 0 &&
                                                          fchown(draft.file().get(), geteuid(), model.st_gid) != 0)) {
    model.st_mode = S_IRUSR | S_IWUSR;
  }
  fchmod(draft.file().get(), private_unless_chosen(model.st_mode));
  copy_checked(source, TemporaryDatabase(Descriptor(fcntl(draft.file().get(), F_DUPFD_CLOEXEC, 0)), file.native()));
  for (const char* suffix : {"-wal", "-shm", "-journal"}) std::filesystem::remove(file.string() + suffix, ignored);
  draft.commit();
}

}  // namespace warptune::server
