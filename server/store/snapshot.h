// Whole databases, read beside their owner. None of this writes to the original.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "server/store/sqlite.h"
#include "server/store/temporary.h"

namespace warptune::server {

struct Contents {
  int64_t format = 0;
  int64_t results = 0;
  int64_t trials = 0;
  int64_t unfinished_jobs = 0;
};

/// Both are false unless the file is a warptune database.
struct FileHeader {
  bool is_older = false;
  bool is_snapshot = false;  ///< It is not in WAL mode.
};

/// Reads the header without SQLite, which needs the rest to be sound and leaves logs beside the file.
FileHeader peek_header(const std::filesystem::path& file);

/// Reads all of it. Throws kNotFound, or kFailedPrecondition if it is foreign, damaged or from a newer release.
Contents check_database(const std::filesystem::path& file);

/// Whether a server would have to migrate it. Reads only its header. Throws as check_database.
bool has_older_format(const std::filesystem::path& file);

/// The id of the newest search that it has ever held, even if that has been removed since. 0 if it never held one.
int64_t last_search_id(sql::Connection& db);

/// A checked copy in TMPDIR of the database as it is at one moment. Throws as check_database.
std::unique_ptr<TemporaryDatabase> working_copy_of(const std::filesystem::path& file);

/// Writes the database as it is at one moment into one checked file, which appears whole and synced or not at all.
/// It replaces an earlier snapshot of the same database, and no other file. Throws as check_database.
void write_snapshot(const std::filesystem::path& file, const std::filesystem::path& snapshot);
void write_snapshot(sql::Connection& source, const std::filesystem::path& snapshot);

}  // namespace warptune::server
