// Whole databases, read beside their owner. None of this writes to the original.
#pragma once

#include <cstdint>
#include <filesystem>

namespace warptune::server {

struct Contents {
  int64_t format = 0;
  int64_t results = 0;
  int64_t trials = 0;
  int64_t unfinished_jobs = 0;
};

/// Reads all of it. Throws kNotFound, or kFailedPrecondition if it is foreign, damaged or from a newer release.
Contents check_database(const std::filesystem::path& file);

/// Whether a server would have to migrate it. Reads only its header. Throws as check_database.
bool has_older_format(const std::filesystem::path& file);

/// Writes the database as it is at one moment into one checked file, which appears whole and synced or not at all.
/// It replaces an earlier snapshot, and no other file. Throws as check_database.
void write_snapshot(const std::filesystem::path& file, const std::filesystem::path& snapshot);

}  // namespace warptune::server
