#include "server/store/misses.h"

#include <algorithm>

#include "server/store/rows.h"

namespace warptune::server {

void MissStore::add(std::span<const Miss> misses) {
  constexpr int64_t kMostKept = 100'000;
  database_.write([&](sql::Connection& db) {
    for (const Miss& miss : misses) {
      if (current_search(db, miss.problem, miss.device) > miss.known_search) continue;
      int64_t count = miss.count, last_unix_ms = miss.last_unix_ms;
      if (sql::Rows row = db.query("SELECT * FROM misses WHERE problem = ? AND device = ?", miss.problem, miss.device);
          row.next() && is_intact(row)) {
        count += row.integer(2);
        last_unix_ms = std::max(last_unix_ms, row.integer(3));
      }
      insert_row(db, "misses", "INSERT OR REPLACE INTO misses VALUES (?, ?, ?, ?, 0)", miss.problem, miss.device, count,
                 last_unix_ms);
    }
    const int64_t excess = db.integer("SELECT count(*) FROM misses") - kMostKept;
    if (excess <= 0) return;
    db.run("DELETE FROM misses WHERE rowid IN (SELECT rowid FROM misses ORDER BY count, last_unix_ms LIMIT ?)", excess);
  });
}

std::vector<Miss> MissStore::most_frequent(int limit) const {
  sql::Rows rows = database_.query("SELECT * FROM misses ORDER BY count DESC, last_unix_ms DESC LIMIT ?", limit);
  std::vector<Miss> all;
  while (rows.next()) {
    if (is_intact(rows)) all.push_back({rows.text(0), rows.text(1), rows.integer(2), rows.integer(3)});
  }
  return all;
}

}  // namespace warptune::server
