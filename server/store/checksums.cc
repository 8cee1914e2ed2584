#include "server/store/checksums.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <cstring>
#include <map>

#include "core/base/fail.h"

namespace warptune::server {
namespace {

using ColumnType = sql::Rows::Type;

/// A connection knows a statement by its address, so these strings must never be freed.
struct TableStatements {
  std::string select_all;
  std::string select_one;
  std::string set_checksum;
};

const std::map<std::string_view, TableStatements>& checksummed_tables() {
  static const auto kTables = [] {
    std::map<std::string_view, TableStatements> tables;
    for (const std::string_view table : {"attempts", "cached_answers", "devices", "file_pieces", "files", "identity",
                                         "job_requests", "job_steps", "jobs", "kernels", "misses", "pending_trials",
                                         "probe", "probed_gpus", "rejections", "searches", "summaries"}) {
      tables[table] = {fmt::format("SELECT rowid, * FROM {}", table),
                       fmt::format("SELECT * FROM {} WHERE rowid = ?", table),
                       fmt::format("UPDATE {} SET checksum = ? WHERE rowid = ?", table)};
    }
    return tables;
  }();
  return kTables;
}

}  // namespace

void Checksum::add(ColumnType type, int64_t number) {
  std::array<Bytef, 1 + sizeof number> bytes{static_cast<Bytef>(type)};
  std::memcpy(&bytes[1], &number, sizeof number);
  crc_ = crc32_z(crc_, bytes.data(), bytes.size());
}

void Checksum::add(ColumnType type, std::string_view bytes) {
  add(type, std::ssize(bytes));
  // Given a null pointer, zlib would start afresh.
  if (!bytes.empty()) crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

int64_t checksum_of(const sql::Rows& row, int first) {
  Checksum checksum;
  for (int column = first, last = row.columns() - 1; column < last; ++column) {
    const ColumnType type = row.type(column);
    if (type == ColumnType::kText || type == ColumnType::kBlob) {
      checksum.add(type, row.bytes(column));
    } else {
      checksum.add(type, type == ColumnType::kReal ? std::bit_cast<int64_t>(row.real(column)) : row.integer(column));
    }
  }
  return checksum.value();
}

bool is_intact(const sql::Rows& row, int first) { return checksum_of(row, first) == row.integer(row.columns() - 1); }

void require_intact(const sql::Rows& row, int first) {
  if (!is_intact(row, first)) row.connection().refuse_as_damaged("a row fails its checksum");
}

bool has_intact_row(sql::Connection& db, std::string_view table, int64_t rowid) {
  sql::Rows row = db.query(checksummed_tables().at(table).select_one.c_str(), rowid);
  if (!row.next()) return false;
  require_intact(row);
  return true;
}

void seal_row(sql::Connection& db, std::string_view table, int64_t rowid) {
  const TableStatements& statements = checksummed_tables().at(table);
  sql::Rows row = db.query(statements.select_one.c_str(), rowid);
  if (!row.next()) fail(Code::kInternal, "the table {} has no row {}", table, rowid);
  db.run(statements.set_checksum.c_str(), checksum_of(row, 0), rowid);
}

void seal_all_rows(sql::Connection& db) {
  for (const auto& [table, statements] : checksummed_tables()) {
    for (sql::Rows rows = db.query(statements.select_all.c_str()); rows.next();)
      db.run(statements.set_checksum.c_str(), checksum_of(rows, 1), rows.integer(0));
  }
}

void verify_checksums(sql::Connection& db) {
  constexpr int64_t kFirstFormatWithChecksums = 3;
  if (db.integer("PRAGMA user_version") < kFirstFormatWithChecksums) return;
  for (const auto& [table, statements] : checksummed_tables()) {
    for (sql::Rows rows = db.query(statements.select_all.c_str()); rows.next();) {
      if (is_intact(rows, 1)) continue;
      const bool is_derived = table == "cached_answers" || table == "summaries" || table == "misses";
      db.refuse_as_damaged(fmt::format("row {} of {} fails its checksum{}", rows.integer(0), table,
                                       is_derived ? ", and a server mends that one when it starts" : ""));
    }
  }
}

}  // namespace warptune::server
