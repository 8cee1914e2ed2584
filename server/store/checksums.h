// SQLite notices damage to its own structures, but not to the values in them. So the last column of every table is
// `checksum`: the CRC-32 of the row's other columns, its key among them.
#pragma once

#include <cstdint>
#include <string_view>

#include "server/store/sqlite.h"

namespace warptune::server {

/// The checksum of the columns from `first` on, without the last one. Each value counts as its type's code, then 8
/// bytes of a number or a length, then any bytes.
int64_t checksum_of(const sql::Rows& row, int first);

/// Checks a row that has all of a table's columns from `first` on, as in "SELECT id, message, * FROM searches".
bool is_intact(const sql::Rows& row, int first = 0);

/// The same, but it refuses the database as damaged.
void require_intact(const sql::Rows& row, int first = 0);

/// Moves to the next row, if there is one, and requires that it is intact.
bool next_intact(sql::Rows& rows, int first = 0);

/// Sets the checksum of a row that has just been written.
void seal_row(sql::Connection& db, std::string_view table, int64_t rowid);

/// Sets every checksum, after an upgrade of the format.
void seal_all_rows(sql::Connection& db);

/// Throws kFailedPrecondition if a row fails its checksum. A file of format 2 has none, and passes.
void verify_checksums(sql::Connection& db);

/// Runs a statement that inserts or replaces one row, with 0 for its checksum. Returns the rowid.
template <class... Values>
int64_t insert_row(sql::Connection& db, std::string_view table, std::string_view statement, const Values&... values) {
  db.run(statement, values...);
  const int64_t rowid = db.last_row_id();
  seal_row(db, table, rowid);
  return rowid;
}

/// Whether the row exists. Throws if it is damaged, since a new checksum would hide that.
bool has_intact_row(sql::Connection& db, std::string_view table, int64_t rowid);

/// Runs a statement that updates the row whose rowid is ?1, if there is one. `values` are ?2 and on.
template <class... Values>
void update_row(sql::Connection& db, std::string_view table, int64_t rowid, std::string_view statement,
                const Values&... values) {
  if (!has_intact_row(db, table, rowid)) return;
  db.run(statement, rowid, values...);
  seal_row(db, table, rowid);
}

}  // namespace warptune::server
