#include <fmt/format.h>

#include <set>

#include "core/base/hash.h"
#include "core/problem/objective.h"
#include "server/store/checksums.h"
#include "server/store/format.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

/// test/data/formats/2.db.gz has the old tables.
void convert_tables(sql::Connection& db) {
  db.execute("DROP VIEW best; DROP VIEW trials; DROP TABLE ready_answers; DROP TABLE rejections");
  db.execute("ALTER TABLE searches ADD imported_by TEXT");
  db.execute("ALTER TABLE job_steps ADD count INTEGER NOT NULL DEFAULT 0");
  for (const char* table : {"attempts", "devices", "job_requests", "job_steps", "jobs", "kernels", "misses",
                            "pending_trials", "probe", "probed_gpus", "searches"}) {
    db.execute(fmt::format("ALTER TABLE {} ADD checksum INTEGER NOT NULL DEFAULT 0", table));
  }
  create_tables(db);
  db.execute(R"sql(
    INSERT INTO summaries SELECT NULL, *, 0, 0 FROM lessons ORDER BY search_id;
    DROP TABLE lessons;
    INSERT INTO files SELECT key, length(CAST(text AS BLOB)), 0, 0 FROM sources;
    INSERT INTO file_pieces SELECT key, 0, CAST(text AS BLOB), 0 FROM sources;
    DROP TABLE sources;
  )sql");
}

/// Returns the results that are current again, now that those for the least energy have left their keys.
std::set<int64_t> relabel_searches(sql::Connection& db) {
  std::vector<std::pair<std::string, std::string>> vacated;
  for (sql::Rows rows = db.query("SELECT id, message, is_current FROM searches ORDER BY id"); rows.next();) {
    const int64_t id = rows.integer(0);
    auto result = rows.message<v1::Result>(1);
    const bool is_current = rows.integer(2) != 0;
    if (result.job_id() == 0) {
      result.set_imported_by("unknown");
      db.run("UPDATE searches SET imported_by = ?, message = ? WHERE id = ?", result.imported_by(), result, id);
    }
    if (result.objective() != v1::OBJECTIVE_ENERGY) continue;
    if (is_current) vacated.emplace_back(result.problem(), result.device());
    result.set_problem(with_objective(result.problem(), v1::OBJECTIVE_ENERGY));
    db.run("DELETE FROM summaries WHERE search_id = ?", id);
    db.run(
        "UPDATE searches SET is_current = 0 WHERE problem = ?1 AND device = ?2 AND is_current AND"
        " (SELECT outcome FROM searches WHERE id = ?3) = 'tuned'",
        result.problem(), result.device(), id);
    db.run("UPDATE searches SET problem = ?, message = ?, is_current = outcome = 'tuned' WHERE id = ?",
           result.problem(), result, id);
  }
  std::set<int64_t> restored;
  for (const auto& [problem, device] : vacated) {
    const int64_t id = db.integer("SELECT max(id) FROM searches WHERE problem = ? AND device = ? AND outcome = 'tuned'",
                                  problem, device);
    db.run("UPDATE searches SET is_current = 1 WHERE id = ?", id);
    restored.insert(id);
  }
  return restored;
}

void refill_rejections(sql::Connection& db) {
  for (sql::Rows rows = db.query("SELECT s.id, s.problem, s.device, a.message FROM attempts AS a CROSS JOIN searches"
                                 " AS s ON s.id = a.search_id WHERE a.failure IN ('wrong', 'crash', 'timeout')"
                                 " ORDER BY a.id");
       rows.next();) {
    insert_rejection(db, rows.integer(0), rows.text(1), rows.text(2), rows.message<v1::Trial>(3));
  }
}

}  // namespace

std::string identity_of_format_2(sql::Connection& db) {
  constexpr size_t kDigits = 32;
  sql::Rows first = db.query("SELECT message FROM searches ORDER BY id LIMIT 1");
  return first.next() ? sha256(first.bytes(0)).substr(0, kDigits) : "";
}

void upgrade_from_format_2(sql::Connection& db) {
  convert_tables(db);
  db.run("UPDATE identity SET id = ?1 WHERE ?1 != ''", identity_of_format_2(db));
  const std::set<int64_t> restored = relabel_searches(db);
  refill_rejections(db);
  // A restored result has no summary, so the server treats it as new. The others can wait for the background.
  for (sql::Rows rows = db.query("SELECT id, message FROM searches WHERE is_current"); rows.next();)
    put_answers(db, rows.integer(0), rows.message<v1::Result>(1), restored.contains(rows.integer(0)) ? "" : "format 2");
  for (sql::Rows rows = db.query("SELECT id FROM summaries NOT INDEXED"); rows.next();)
    seal_summary_entry(db, rows.integer(0));
  seal_all_rows(db);
  await_missing_files(db);
}

}  // namespace warptune::server
