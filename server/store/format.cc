#include "server/store/format.h"

#include "server/store/checksums.h"

namespace warptune::server {
namespace {

// A `message` is the Protobuf message that the server reads back. The columns beside it serve queries and the views.
// checksums.h says what the last column of each table holds. Those that may exist already are kept by an upgrade.
constexpr const char* kTables = R"sql(
-- One row, which the copies of a database share.
CREATE TABLE identity (id TEXT NOT NULL, checksum INTEGER NOT NULL);

CREATE TABLE IF NOT EXISTS devices (
  name TEXT PRIMARY KEY,
  last_tuned INTEGER,  -- Its newest row in searches.
  message BLOB NOT NULL, checksum INTEGER NOT NULL DEFAULT 0
);

-- The answer of the last probe for GPUs. It has one row at most.
CREATE TABLE IF NOT EXISTS probe (
  host_key TEXT NOT NULL, no_gpu_reason TEXT NOT NULL, checksum INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS probed_gpus (
  ordinal INTEGER PRIMARY KEY, uuid TEXT NOT NULL, message BLOB NOT NULL, checksum INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, ended INTEGER NOT NULL, message BLOB NOT NULL,
  client TEXT NOT NULL DEFAULT '', request_id TEXT NOT NULL DEFAULT '', request_hash TEXT NOT NULL DEFAULT '',
  checksum INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX IF NOT EXISTS jobs_by_request ON jobs (client, request_id) WHERE request_id != '';
CREATE INDEX IF NOT EXISTS unfinished_jobs ON jobs (id) WHERE NOT ended;

-- What a job that has not ended was asked to do.
CREATE TABLE IF NOT EXISTS job_requests (
  job_id INTEGER PRIMARY KEY, message BLOB NOT NULL, checksum INTEGER NOT NULL DEFAULT 0
);

-- What came of each problem of a job: a search, which may be another job's, or an error.
CREATE TABLE IF NOT EXISTS job_steps (
  job_id INTEGER NOT NULL, position INTEGER NOT NULL, name TEXT NOT NULL, search_id INTEGER, error BLOB,
  count INTEGER NOT NULL DEFAULT 0, checksum INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (job_id, position)
);
CREATE INDEX steps_by_search ON job_steps (search_id);

-- The trials of the searches under way. `result` is what the search would store if it ended there.
CREATE TABLE IF NOT EXISTS pending_trials (
  id INTEGER PRIMARY KEY, job_id INTEGER NOT NULL, position INTEGER NOT NULL,
  result BLOB NOT NULL, trial BLOB NOT NULL, checksum INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE IF NOT EXISTS searches (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  job_id INTEGER NOT NULL,
  outcome TEXT NOT NULL,
  is_current INTEGER NOT NULL,
  problem TEXT NOT NULL, name TEXT NOT NULL, device TEXT NOT NULL,
  family TEXT NOT NULL, config TEXT NOT NULL, revision TEXT NOT NULL,
  time_us REAL, low_us REAL, high_us REAL, tie INTEGER NOT NULL,
  own_family TEXT NOT NULL, own_config TEXT NOT NULL, own_time_us REAL, library_time_us REAL,
  flops REAL, bytes REAL, tried INTEGER NOT NULL, failed INTEGER NOT NULL,
  compiler TEXT NOT NULL, driver TEXT NOT NULL, measured_unix_ms INTEGER NOT NULL,
  message BLOB NOT NULL, disturbed INTEGER NOT NULL DEFAULT 0, imported_by TEXT, checksum INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX IF NOT EXISTS current_searches ON searches (problem, device) WHERE is_current;
CREATE INDEX IF NOT EXISTS searches_by_problem ON searches (problem, device);
CREATE INDEX IF NOT EXISTS searches_by_job ON searches (job_id);

CREATE TABLE IF NOT EXISTS attempts (
  id INTEGER PRIMARY KEY,
  search_id INTEGER NOT NULL,
  family TEXT NOT NULL, config TEXT NOT NULL, revision TEXT NOT NULL,
  time_us REAL, low_us REAL, high_us REAL, predicted_us REAL, finalist INTEGER NOT NULL,
  registers INTEGER NOT NULL, shared_bytes INTEGER NOT NULL,
  failure TEXT, reason TEXT,
  message BLOB NOT NULL, checksum INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS attempts_by_search ON attempts (search_id);

-- The exact answers of each current result, as LookupResponses. They and the result's summary are computed again when
-- their stamp is not the server's. A new result's stamp is empty. `id` is a hash of the problem and the device.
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
CREATE INDEX summaries_by_kind ON summaries (kind, id, search_id, device, problem, position, brief, entry_checksum);

-- Lookups for a launch that had no exact answer. A row goes when its problem gets a result.
CREATE TABLE IF NOT EXISTS misses (
  problem TEXT NOT NULL, device TEXT NOT NULL, count INTEGER NOT NULL, last_unix_ms INTEGER NOT NULL,
  checksum INTEGER NOT NULL DEFAULT 0, UNIQUE (problem, device)
);
CREATE INDEX IF NOT EXISTS misses_by_count ON misses (count, last_unix_ms);

-- Configurations that failed a check, with the last search of each problem in which they did. They outlive the search.
CREATE TABLE rejections (
  device TEXT NOT NULL, family TEXT NOT NULL, config TEXT NOT NULL, revision TEXT NOT NULL,
  problem_hash TEXT NOT NULL, search_id INTEGER NOT NULL, checksum INTEGER NOT NULL,
  UNIQUE (device, family, config, revision, problem_hash)
);

-- The definitions of custom kernels. One that its client compiled holds for one problem, and any other for all ('').
CREATE TABLE IF NOT EXISTS kernels (
  name TEXT NOT NULL, revision TEXT NOT NULL, problem TEXT NOT NULL,
  tuned INTEGER NOT NULL,  -- Highest for the one that was last sent to be tuned, and 0 for one that never was.
  message BLOB NOT NULL, checksum INTEGER NOT NULL DEFAULT 0,
  UNIQUE (name, revision, problem)
);

-- The sources, data and cubins of custom kernels, by SHA-256. One with no `bytes` has yet to be taken from the cache.
-- A transient one is kept only for the jobs that have not ended.
CREATE TABLE files (key TEXT PRIMARY KEY, bytes INTEGER, is_transient INTEGER NOT NULL, checksum INTEGER NOT NULL);
CREATE TABLE file_pieces (
  key TEXT NOT NULL, position INTEGER NOT NULL, data BLOB NOT NULL, checksum INTEGER NOT NULL, UNIQUE (key, position)
);

CREATE VIEW best AS
SELECT problem, name, device, family, config, revision, time_us, low_us, high_us, tie,
       flops / time_us / 1e6 AS tflops, bytes / time_us / 1e3 AS gb_per_s,
       nullif(own_family, '') AS own_family, nullif(own_config, '') AS own_config, own_time_us, library_time_us,
       tried, failed, compiler, driver, datetime(measured_unix_ms / 1000, 'unixepoch') AS measured_at,
       id AS result_id, job_id, disturbed, imported_by
FROM searches WHERE is_current;

CREATE VIEW trials AS
SELECT s.problem, s.name, s.device, a.family, a.config, a.revision, a.time_us, a.low_us, a.high_us, a.predicted_us,
       a.finalist, a.registers, a.shared_bytes, a.failure, a.reason, s.outcome, s.is_current,
       s.compiler, s.driver, datetime(s.measured_unix_ms / 1000, 'unixepoch') AS measured_at,
       s.id AS result_id, s.job_id, s.imported_by
FROM attempts AS a JOIN searches AS s ON s.id = a.search_id;
)sql";

}  // namespace

void create_tables(sql::Connection& db) {
  db.execute(kTables);
  insert_row(db, "identity", "INSERT INTO identity VALUES (lower(hex(randomblob(16))), 0)");
}

}  // namespace warptune::server
