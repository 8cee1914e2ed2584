#include "server/store/checksums.h"

#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/base/fail.h"

namespace warptune::server {
namespace {

constexpr auto kChecksummedTables = std::to_array<std::string_view>(
    {"attempts", "cached_answers", "devices", "file_pieces", "files", "identity", "job_requests", "job_steps", "jobs",
     "kernels", "misses", "pending_trials", "probe", "probed_gpus", "rejections", "searches", "summaries"});

sql::Rows row_of(sql::Connection& db, std::string_view table, int64_t rowid) {
  return db.query(fmt::format("SELECT * FROM {} WHERE rowid = ?", table), rowid);
}

}  // namespace

int64_t checksum_of(const sql::Rows& row, int first) {
  using Type = sql::Rows::Type;
  uLong crc = 0;
  for (int column = first, last = row.columns() - 1; column < last; ++column) {
    const Type type = row.type(column);
    const bool has_bytes = type == Type::kText || type == Type::kBlob;
    const std::string_view bytes = has_bytes ? row.bytes(column) : "";
    const int64_t number = has_bytes             ? std::ssize(bytes)
                           : type == Type::kReal ? std::bit_cast<int64_t>(row.real(column))
                                                 : row.integer(column);
    std::array<Bytef, 1 + sizeof number> head{static_cast<Bytef>(type)};
    std::memcpy(&head[1], &number, sizeof number);
    crc = crc32_z(crc, head.data(), head.size());
    if (!bytes.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  }
  return static_cast<int64_t>(crc);
}

bool is_intact(const sql::Rows& row, int first) { return checksum_of(row, first) == row.integer(row.columns() - 1); }

void require_intact(const sql::Rows& row, int first) {
  if (!is_intact(row, first)) row.connection().refuse_as_damaged("a row fails its checksum");
}

bool next_intact(sql::Rows& rows, int first) {
  if (!rows.next()) return false;
  require_intact(rows, first);
  return true;
}

bool has_intact_row(sql::Connection& db, std::string_view table, int64_t rowid) {
  sql::Rows row = row_of(db, table, rowid);
  return next_intact(row);
}

void seal_row(sql::Connection& db, std::string_view table, int64_t rowid) {
  sql::Rows row = row_of(db, table, rowid);
  if (!row.next()) fail(Code::kInternal, "the table {} has no row {}", table, rowid);
  db.run(fmt::format("UPDATE {} SET checksum = ? WHERE rowid = ?", table), checksum_of(row, 0), rowid);
}

void seal_all_rows(sql::Connection& db) {
  for (const std::string_view table : kChecksummedTables) {
    const std::string update = fmt::format("UPDATE {} SET checksum = ? WHERE rowid = ?", table);
    for (sql::Rows rows = db.query(fmt::format("SELECT rowid, * FROM {}", table)); rows.next();)
      db.run(update, checksum_of(rows, 1), rows.integer(0));
  }
}

void verify_checksums(sql::Connection& db) {
  constexpr int64_t kFirstFormatWithChecksums = 3;
  if (db.integer("PRAGMA user_version") < kFirstFormatWithChecksums) return;
  for (const std::string_view table : kChecksummedTables) {
    for (sql::Rows rows = db.query(fmt::format("SELECT rowid, * FROM {}", table)); rows.next();) {
      if (is_intact(rows, 1)) continue;
      const bool is_derived = table == "cached_answers" || table == "summaries" || table == "misses";
      db.refuse_as_damaged(fmt::format("row {} of {} fails its checksum{}", rows.integer(0), table,
                                       is_derived ? ", and a server mends that one when it starts" : ""));
    }
  }
}

}  // namespace warptune::server
