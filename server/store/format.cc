#include "server/store/format.h"

#include "server/store/format3.h"

namespace warptune::server {
namespace {

// A `message` is the Protobuf message that the server reads back. The columns beside it serve queries and the views.
constexpr const char* kFormat2 = R"sql(
CREATE TABLE devices (
  name TEXT PRIMARY KEY,
  last_tuned INTEGER,  -- Its newest row in searches.
  message BLOB NOT NULL
);

-- The answer of the last probe for GPUs. It has one row at most.
CREATE TABLE probe (host_key TEXT NOT NULL, no_gpu_reason TEXT NOT NULL);
CREATE TABLE probed_gpus (ordinal INTEGER PRIMARY KEY, uuid TEXT NOT NULL, message BLOB NOT NULL);

CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, ended INTEGER NOT NULL, message BLOB NOT NULL,
  client TEXT NOT NULL DEFAULT '', request_id TEXT NOT NULL DEFAULT '', request_hash TEXT NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX jobs_by_request ON jobs (client, request_id) WHERE request_id != '';
CREATE INDEX unfinished_jobs ON jobs (id) WHERE NOT ended;

-- What a job that has not ended was asked to do.
CREATE TABLE job_requests (job_id INTEGER PRIMARY KEY, message BLOB NOT NULL);

-- What came of each problem of a job: a search, which may be another job's, or an error.
CREATE TABLE job_steps (
  job_id INTEGER NOT NULL, position INTEGER NOT NULL, name TEXT NOT NULL, search_id INTEGER, error BLOB,
  PRIMARY KEY (job_id, position)
);

-- The trials of the searches under way. `result` is what the search would store if it ended there.
CREATE TABLE pending_trials (
  id INTEGER PRIMARY KEY, job_id INTEGER NOT NULL, position INTEGER NOT NULL, result BLOB NOT NULL, trial BLOB NOT NULL
);

CREATE TABLE searches (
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
  message BLOB NOT NULL, disturbed INTEGER NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX current_searches ON searches (problem, device) WHERE is_current;
CREATE INDEX searches_by_problem ON searches (problem, device);
CREATE INDEX searches_by_job ON searches (job_id);

CREATE TABLE attempts (
  id INTEGER PRIMARY KEY,
  search_id INTEGER NOT NULL,
  family TEXT NOT NULL, config TEXT NOT NULL, revision TEXT NOT NULL,
  time_us REAL, low_us REAL, high_us REAL, predicted_us REAL, finalist INTEGER NOT NULL,
  registers INTEGER NOT NULL, shared_bytes INTEGER NOT NULL,
  failure TEXT, reason TEXT,
  message BLOB NOT NULL
);
CREATE INDEX attempts_by_search ON attempts (search_id);

-- What each current result teaches about other sizes. See server/nearest.
CREATE TABLE lessons (
  search_id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL, device TEXT NOT NULL, problem TEXT NOT NULL, position TEXT NOT NULL,
  brief TEXT NOT NULL, lesson TEXT NOT NULL
);
CREATE INDEX lessons_by_kind ON lessons (kind, search_id, device, problem, position, brief);

-- The launches of each current result, planned ahead. They hold for as long as their stamp is the server's.
CREATE TABLE ready_answers (
  id INTEGER PRIMARY KEY,
  problem TEXT NOT NULL, device TEXT NOT NULL, stamp TEXT NOT NULL,
  family TEXT NOT NULL, config TEXT NOT NULL, library_version INTEGER NOT NULL, predicted_us REAL,
  time_us REAL, checked INTEGER NOT NULL, measured_revision TEXT NOT NULL, compiler TEXT NOT NULL, driver TEXT NOT NULL,
  revision TEXT NOT NULL, cubins TEXT NOT NULL, launch BLOB
);
CREATE INDEX ready_answers_by_stamp ON ready_answers (device, stamp);

-- Lookups for a launch that had no exact answer. A row goes when its problem gets a result.
CREATE TABLE misses (
  problem TEXT NOT NULL, device TEXT NOT NULL, count INTEGER NOT NULL, last_unix_ms INTEGER NOT NULL,
  UNIQUE (problem, device)
);
CREATE INDEX misses_by_count ON misses (count, last_unix_ms);

-- Configurations that failed a check.
CREATE TABLE rejections (
  device TEXT, family TEXT, config TEXT, revision TEXT,
  PRIMARY KEY (device, family, config, revision)
) WITHOUT ROWID;

-- The definitions of custom kernels. One that its client compiled holds for one problem, and any other for all ('').
CREATE TABLE kernels (
  name TEXT NOT NULL, revision TEXT NOT NULL, problem TEXT NOT NULL,
  tuned INTEGER NOT NULL,  -- Highest for the one that was last sent to be tuned, and 0 for one that never was.
  message BLOB NOT NULL,
  UNIQUE (name, revision, problem)
);

-- Their sources and headers, by hash. The text is in whatever encoding it came in.
CREATE TABLE sources (key TEXT PRIMARY KEY, text TEXT NOT NULL);

CREATE VIEW best AS
SELECT problem, name, device, family, config, revision, time_us, low_us, high_us, tie,
       flops / time_us / 1e6 AS tflops, bytes / time_us / 1e3 AS gb_per_s,
       nullif(own_family, '') AS own_family, nullif(own_config, '') AS own_config, own_time_us, library_time_us,
       tried, failed, compiler, driver, datetime(measured_unix_ms / 1000, 'unixepoch') AS measured_at,
       id AS result_id, job_id, disturbed
FROM searches WHERE is_current;

CREATE VIEW trials AS
SELECT s.problem, s.name, s.device, a.family, a.config, a.revision, a.time_us, a.low_us, a.high_us, a.predicted_us,
       a.finalist, a.registers, a.shared_bytes, a.failure, a.reason, s.outcome, s.is_current,
       s.compiler, s.driver, datetime(s.measured_unix_ms / 1000, 'unixepoch') AS measured_at,
       s.id AS result_id, s.job_id
FROM attempts AS a JOIN searches AS s ON s.id = a.search_id;
)sql";

}  // namespace

void upgrade_tables(sql::Connection& db, int64_t format) {
  if (format < 2) db.execute(kFormat2);
  if (format < 3) upgrade_to_format_3(db);
}

}  // namespace warptune::server
