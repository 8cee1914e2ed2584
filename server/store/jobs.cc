#include "server/store/jobs.h"

#include <limits>
#include <map>
#include <tuple>

#include "core/base/fail.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

void salvage_pending_trials(sql::Connection& db, int64_t job_id) {
  std::map<int64_t, StoredSearch> by_position;
  std::map<std::tuple<int64_t, std::string, std::string>, size_t> places;
  for (sql::Rows rows =
           db.query("SELECT position, result, trial, * FROM pending_trials WHERE job_id = ? ORDER BY id", job_id);
       next_intact(rows, 3);) {
    StoredSearch& search = by_position[rows.integer(0)];
    search.result = rows.message<v1::Result>(1);
    auto trial = rows.message<v1::Trial>(2);
    // One that passed at first may have failed since.
    const auto [place, is_new] = places.try_emplace(
        {rows.integer(0), trial.candidate().family(), trial.candidate().config()}, search.trials.size());
    (is_new ? search.trials.emplace_back() : search.trials[place->second]) = std::move(trial);
  }
  for (const auto& [position, search] : by_position)
    insert_search(db, search.result, search.trials, Outcome::kCutShort);
  db.run("DELETE FROM pending_trials WHERE job_id = ?", job_id);
}

}  // namespace

void insert_step(sql::Connection& db, const JobStep& step, int64_t search_id) {
  insert_row(db, "job_steps", "INSERT INTO job_steps VALUES (?, ?, ?, ?, NULL, ?, 0)", step.job_id, step.position,
             step.name, search_id, step.count);
}

void drop_pending_trials(sql::Connection& db, const JobStep& step) {
  db.run("DELETE FROM pending_trials WHERE job_id = ? AND position = ?", step.job_id, step.position);
}

int64_t JobStore::add(const v1::Job& job, const v1::SubmitJobRequest& request, const IdempotencyKey& key) {
  int64_t id = 0;
  database_.write([&](sql::Connection& db) {
    id = insert_row(db, "jobs", "INSERT INTO jobs VALUES (NULL, 0, ?, ?, ?, ?, 0)", job, key.client, key.request_id,
                    key.request_hash);
    insert_row(db, "job_requests", "INSERT INTO job_requests VALUES (?, ?, 0)", id, request);
  });
  return id;
}

int64_t JobStore::id_of(const IdempotencyKey& key) const {
  if (key.request_id.empty()) return 0;
  sql::Rows row =
      database_.query("SELECT id, request_hash, * FROM jobs WHERE client = ? AND request_id = ? AND request_id != ''",
                      key.client, key.request_id);
  if (!next_intact(row, 2)) return 0;
  if (row.text(1) == key.request_hash) return row.integer(0);
  fail(Code::kAlreadyExists, "the request id '{}' belongs to job {}, which asked for something else; give a new one",
       key.request_id, row.integer(0));
}

std::optional<v1::SubmitJobRequest> JobStore::request_of(int64_t job_id) const {
  return read_one<v1::SubmitJobRequest>(
      database_.query("SELECT job_id, message, * FROM job_requests WHERE job_id = ?", job_id));
}

void JobStore::put(const v1::Job& job, bool has_ended) {
  database_.write([&](sql::Connection& db) {
    update_row(db, "jobs", job.id(), "UPDATE jobs SET ended = ?2, message = ?3 WHERE id = ?1", has_ended, job);
    if (has_ended) db.run("DELETE FROM job_requests WHERE job_id = ?", job.id());
    salvage_pending_trials(db, job.id());
  });
  if (has_ended) one_has_ended_ = true;
}

void JobStore::add_pending_trials(const JobStep& step, const v1::Result& so_far, std::span<const v1::Trial> trials) {
  database_.write([&](sql::Connection& db) {
    for (const v1::Trial& trial : trials) {
      insert_row(db, "pending_trials", "INSERT INTO pending_trials VALUES (NULL, ?, ?, ?, ?, 0)", step.job_id,
                 step.position, so_far, trial);
    }
  });
}

std::vector<v1::Result> JobStore::interrupted_searches(int64_t job_id, std::string_view problem) const {
  return read_all<v1::Result>(
      database_.query("SELECT id, message, * FROM searches INDEXED BY searches_by_problem"
                      " WHERE problem = ? AND job_id = ? AND outcome = 'cut short' ORDER BY id",
                      problem, job_id));
}

void JobStore::share_result(int64_t result_id, std::span<const JobStep> steps) {
  database_.write([&](sql::Connection& db) {
    for (const JobStep& step : steps) insert_step(db, step, result_id);
  });
}

void JobStore::add_error(const JobStep& step, const v1::ProblemError& error) {
  database_.write([&](sql::Connection& db) {
    insert_row(db, "job_steps", "INSERT INTO job_steps VALUES (?, ?, ?, NULL, ?, ?, 0)", step.job_id, step.position,
               step.name, error, step.count);
  });
}

std::vector<int64_t> JobStore::finished_positions(int64_t job_id) const {
  std::vector<int64_t> positions;
  for (sql::Rows rows = database_.query("SELECT position, * FROM job_steps WHERE job_id = ?", job_id);
       next_intact(rows, 1);)
    positions.push_back(rows.integer(0));
  return positions;
}

std::vector<v1::ProblemError> JobStore::errors(int64_t job_id) const {
  return read_all<v1::ProblemError>(database_.query(
      "SELECT position, error, * FROM job_steps WHERE job_id = ? AND error NOTNULL ORDER BY position", job_id));
}

double JobStore::seconds_spent(int64_t job_id) const {
  double seconds = 0;
  for (sql::Rows rows = database_.query("SELECT id, message, * FROM searches WHERE job_id = ?", job_id); rows.next();)
    seconds += row_message<v1::Result>(rows).search_seconds();
  return seconds;
}

std::optional<v1::Job> JobStore::find(int64_t id) const {
  return read_one<v1::Job>(database_.query("SELECT id, message, * FROM jobs WHERE id = ?", id));
}

void JobStore::load_outcomes(v1::Job& job) const {
  for (v1::ProblemError& error : errors(job.id())) *job.add_errors() = std::move(error);
  const auto db = database_.reader();
  for (sql::Rows steps =
           db->query("SELECT search_id, name, count, * FROM job_steps WHERE job_id = ? ORDER BY position", job.id());
       next_intact(steps, 3);) {
    // The step may have failed, or its problem been forgotten.
    auto result = read_one<v1::Result>(db->query("SELECT id, message, * FROM searches WHERE id = ?", steps.integer(0)));
    if (!result) continue;
    result->set_name(steps.text(1));
    result->set_count(steps.integer(2));
    *job.add_results() = std::move(*result);
  }
}

Page<v1::Job> JobStore::list(int64_t cursor, int limit) const {
  const int64_t before = cursor == 0 ? std::numeric_limits<int64_t>::max() : cursor;
  return read_page<v1::Job>(database_.query("SELECT id, message, * FROM jobs WHERE id < ? ORDER BY id DESC", before),
                            limit);
}

std::vector<v1::Job> JobStore::unfinished() const {
  return read_all<v1::Job>(database_.query("SELECT id, message, * FROM jobs WHERE NOT ended ORDER BY id"));
}

}  // namespace warptune::server
