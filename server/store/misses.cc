// The table `misses`.
#include "server/store/database.h"
#include "server/store/store.h"

namespace warptune::server {

void Store::add_misses(std::span<const Miss> misses) {
  constexpr int64_t kMostKept = 100'000;
  database_->write([&](sql::Connection& db) {
    for (const Miss& miss : misses) {
      db.run(
          "INSERT INTO misses SELECT ?1, ?2, ?3, ?4 WHERE NOT EXISTS"
          " (SELECT 1 FROM searches WHERE problem = ?1 AND device = ?2 AND is_current AND id > ?5)"
          " ON CONFLICT DO UPDATE SET count = count + ?3, last_unix_ms = max(last_unix_ms, ?4)",
          miss.problem, miss.device, miss.count, miss.last_unix_ms, miss.known_search);
    }
    const int64_t excess = db.integer("SELECT count(*) FROM misses") - kMostKept;
    if (excess <= 0) return;
    db.run("DELETE FROM misses WHERE rowid IN (SELECT rowid FROM misses ORDER BY count, last_unix_ms LIMIT ?)", excess);
  });
}

std::vector<Miss> Store::misses(int limit) const {
  const auto db = database_->reader();
  sql::Rows rows = db->query(
      "SELECT problem, device, count, last_unix_ms FROM misses ORDER BY count DESC, last_unix_ms DESC LIMIT ?", limit);
  std::vector<Miss> all;
  while (rows.next()) all.push_back({rows.text(0), rows.text(1), rows.integer(2), rows.integer(3)});
  return all;
}

}  // namespace warptune::server
