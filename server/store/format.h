// The tables of every format that the database has had.
#pragma once

#include <cstdint>

#include "server/store/sqlite.h"

namespace warptune::server {

/// The format that this release writes, and the first one that was released.
inline constexpr int64_t kFormat = 3;
inline constexpr int64_t kOldestFormat = 2;

/// Takes the tables from `format` to kFormat, inside the caller's transaction. Format 0 is an empty file. A step that
/// has been released never changes: append one, and keep a database of the new format in test/data/formats.
void upgrade_tables(sql::Connection& db, int64_t format);

}  // namespace warptune::server
