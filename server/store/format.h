// The tables of today's format, and the upgrades from older ones.
#pragma once

#include <cstdint>
#include <string>

#include "server/store/sqlite.h"

namespace warptune::server {

/// The format that this release writes, and the first one that was released.
inline constexpr int64_t kFormat = 3;
inline constexpr int64_t kOldestFormat = 2;

/// Creates today's tables, inside the caller's transaction.
void create_tables(sql::Connection& db);

/// Brings format 2 to today's, inside the caller's transaction. It adds checksums, the files of custom kernels, the
/// labels of imports and the counts of jobs' problems. Each result for the least energy moves to a key of its own.
void upgrade_from_format_2(sql::Connection& db);

/// The identity that the upgrade derives from the first search, or empty. A database and its snapshots are upgraded
/// one by one, and must come to the same.
std::string identity_of_format_2(sql::Connection& db);

}  // namespace warptune::server
