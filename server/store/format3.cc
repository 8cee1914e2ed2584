#include "server/store/format3.h"

#include <set>

#include "core/base/hash.h"
#include "core/problem/objective.h"
#include "server/store/checksums.h"
#include "server/store/files.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

// checksums.h says what the last column of each table holds.
constexpr const char* kFormat3 = R"sql(
-- One row, which the copies of a database share.
CREATE TABLE identity (id TEXT NOT NULL, checksum INTEGER NOT NULL);
INSERT INTO identity VALUES (lower(hex(randomblob(16))), 0);

ALTER TABLE searches ADD imported_by TEXT;

-- The exact answers of each current result, as LookupResponses. They and the result's summary are computed again when
-- their stamp is not the server's. A new result's stamp is empty. `id` is a hash of the problem and the device.
DROP TABLE ready_answers;
CREATE TABLE cached_answers (
  id INTEGER PRIMARY KEY, search_id INTEGER NOT NULL, problem TEXT NOT NULL, device TEXT NOT NULL,
  stamp TEXT NOT NULL, driver TEXT NOT NULL, first_answer BLOB, second_answer BLOB, checksum INTEGER NOT NULL
);
CREATE INDEX answers_by_stamp ON cached_answers (device, stamp, search_id);
CREATE INDEX new_answers ON cached_answers (search_id) WHERE stamp = '';

-- What each current result says about other sizes. `entry_checksum` covers the columns of the index, which is read
-- without the table.
CREATE TABLE summaries (
  id INTEGER PRIMARY KEY AUTOINCREMENT, search_id INTEGER NOT NULL UNIQUE,
  kind TEXT NOT NULL, device TEXT NOT NULL, problem TEXT NOT NULL, position TEXT NOT NULL,
  brief TEXT NOT NULL, summary TEXT NOT NULL, entry_checksum INTEGER NOT NULL, checksum INTEGER NOT NULL
);
INSERT INTO summaries SELECT NULL, *, 0, 0 FROM lessons ORDER BY search_id;
DROP TABLE lessons;
CREATE INDEX summaries_by_kind ON summaries (kind, id, search_id, device, problem, position, brief, entry_checksum);

-- Configurations that failed a check, with the last search of each problem in which they did. They outlive the search.
DROP TABLE rejections;
CREATE TABLE rejections (
  device TEXT NOT NULL, family TEXT NOT NULL, config TEXT NOT NULL, revision TEXT NOT NULL,
  problem_hash TEXT NOT NULL, search_id INTEGER NOT NULL, checksum INTEGER NOT NULL,
  UNIQUE (device, family, config, revision, problem_hash)
);

-- The sources, data and cubins of custom kernels, by SHA-256. One with no `bytes` has yet to be taken from the cache.
-- A transient one is kept only for the jobs that have not ended.
CREATE TABLE files (key TEXT PRIMARY KEY, bytes INTEGER, is_transient INTEGER NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE file_pieces (
  key TEXT NOT NULL, position INTEGER NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL, UNIQUE (key, position)
);
INSERT INTO files SELECT key, length(CAST(text AS BLOB)), 0, 0 FROM sources;
INSERT INTO file_pieces SELECT key, 0, CAST(text AS BLOB), 0 FROM sources;
DROP TABLE sources;

CREATE INDEX steps_by_search ON job_steps (search_id);

ALTER TABLE attempts ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE devices ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE job_requests ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE job_steps ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE kernels ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE misses ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pending_trials ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE probe ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE probed_gpus ADD checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE searches ADD checksum INTEGER NOT NULL DEFAULT 0;

DROP VIEW best;
CREATE VIEW best AS
SELECT problem, name, device, family, config, revision, time_us, low_us, high_us, tie,
       flops / time_us / 1e6 AS tflops, bytes / time_us / 1e3 AS gb_per_s,
       nullif(own_family, '') AS own_family, nullif(own_config, '') AS own_config, own_time_us, library_time_us,
       tried, failed, compiler, driver, datetime(measured_unix_ms / 1000, 'unixepoch') AS measured_at,
       id AS result_id, job_id, disturbed, imported_by
FROM searches WHERE is_current;

DROP VIEW trials;
CREATE VIEW trials AS
SELECT s.problem, s.name, s.device, a.family, a.config, a.revision, a.time_us, a.low_us, a.high_us, a.predicted_us,
       a.finalist, a.registers, a.shared_bytes, a.failure, a.reason, s.outcome, s.is_current,
       s.compiler, s.driver, datetime(s.measured_unix_ms / 1000, 'unixepoch') AS measured_at,
       s.id AS result_id, s.job_id, s.imported_by
FROM attempts AS a JOIN searches AS s ON s.id = a.search_id;
)sql";

/// A database and its snapshots are upgraded one by one, and must come to the same identity.
void inherit_identity(sql::Connection& db) {
  constexpr size_t kDigits = 32;
  if (sql::Rows first = db.query("SELECT message FROM searches ORDER BY id LIMIT 1"); first.next())
    db.run("UPDATE identity SET id = ?", sha256(first.bytes(0)).substr(0, kDigits));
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

void upgrade_to_format_3(sql::Connection& db) {
  db.execute(kFormat3);
  inherit_identity(db);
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
