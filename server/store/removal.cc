#include "server/store/removal.h"

#include <spdlog/spdlog.h>

#include "core/base/fail.h"
#include "core/problem/objective.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

constexpr std::string_view kCustomLineStart = "custom kernel=";

int64_t size_in_bytes(sql::Connection& db) { return db.integer("PRAGMA page_count") * db.integer("PRAGMA page_size"); }

std::vector<int64_t> ids_of(sql::Rows rows) {
  std::vector<int64_t> ids;
  while (rows.next()) ids.push_back(rows.integer(0));
  return ids;
}

/// A job that has not ended, and that ran the search or shares its result. 0 if there is none.
int64_t unfinished_job_with(sql::Connection& db, int64_t search_id) {
  return db.integer(
      "SELECT id FROM jobs WHERE NOT ended AND id IN"
      " (SELECT job_id FROM searches WHERE id = ?1 UNION ALL SELECT job_id FROM job_steps WHERE search_id = ?1)",
      search_id);
}

void delete_search(sql::Connection& db, int64_t id, v1::Removed& removed) {
  db.run("DELETE FROM attempts WHERE search_id = ?", id);
  removed.set_trials(removed.trials() + db.integer("SELECT changes()"));
  delete_precomputed(db, id);
  db.run("DELETE FROM searches WHERE id = ?", id);
  removed.set_results(removed.results() + 1);
}

/// Removes the revisions of a kernel that no search names.
void delete_unused_revisions(sql::Connection& db, const std::string& name, v1::Removed& removed) {
  // A blank comes after the name, and only '!' comes next in the alphabet.
  const std::string start = fmt::format("{}{}", kCustomLineStart, name);
  std::vector<int64_t> unused =
      ids_of(db.query("SELECT rowid FROM kernels AS k WHERE name = ?1 AND NOT EXISTS (SELECT 1 FROM searches AS s"
                      " WHERE s.problem >= ?2 AND s.problem < ?2 || '!' AND (k.problem = '' OR s.problem IN "
                      "(k.problem, k.problem || ?3))"
                      " AND (s.revision = k.revision OR"
                      " EXISTS (SELECT 1 FROM attempts AS a WHERE a.search_id = s.id AND a.revision = k.revision)))",
                      name, start, with_objective("", v1::OBJECTIVE_ENERGY)));
  // Without the latest revision, a lookup by name would serve an older one as if it were the latest.
  const int64_t latest = db.integer("SELECT rowid FROM kernels WHERE name = ? ORDER BY tuned DESC", name);
  bool hides_another = false;
  for (const int64_t row : ids_of(db.query("SELECT rowid FROM kernels WHERE name = ?1 AND revision !="
                                           " (SELECT revision FROM kernels WHERE rowid = ?2)",
                                           name, latest))) {
    hides_another |= std::ranges::count(unused, row) == 0;
  }
  if (hides_another) std::erase(unused, latest);
  for (const int64_t row : unused) db.run("DELETE FROM kernels WHERE rowid = ?", row);
  removed.set_kernels(removed.kernels() + std::ssize(unused));
}

void delete_unused_revisions(sql::Connection& db, const std::set<std::string>& names, v1::Removed& removed) {
  if (names.empty()) return;
  const std::set<std::string> in_jobs = kernels_in_jobs(db).names;
  for (const std::string& name : names) {
    if (!in_jobs.contains(name)) delete_unused_revisions(db, name, removed);
  }
}

void forget_problem(sql::Connection& db, const std::string& problem, std::string_view device, v1::Removed& removed) {
  for (const int64_t id :
       ids_of(db.query("SELECT id FROM searches WHERE problem = ? AND ? IN ('', device)", problem, device))) {
    if (const int64_t job = unfinished_job_with(db, id)) {
      fail(Code::kFailedPrecondition,
           "job {0} has not ended, and has a result of '{1}'; wait for it, or run `warptune jobs {0} --cancel`", job,
           problem);
    }
    delete_search(db, id, removed);
  }
  db.run("DELETE FROM misses WHERE problem = ? AND ? IN ('', device)", problem, device);
}

void prune_jobs(sql::Connection& db, int64_t until_unix_ms, v1::Removed& removed) {
  for (sql::Rows rows = db.query("SELECT id, message, * FROM jobs WHERE ended"); rows.next();) {
    const auto job = row_message<v1::Job>(rows);
    if (job.ended_unix_ms() > until_unix_ms) continue;
    db.run("DELETE FROM job_steps WHERE job_id = ?", job.id());
    db.run("DELETE FROM jobs WHERE id = ?", job.id());
    removed.set_jobs(removed.jobs() + 1);
  }
}

/// A job that stays keeps its searches. So does a custom kernel's current result the earlier ones that it built on.
void prune_searches(sql::Connection& db, int64_t until_unix_ms, v1::Removed& removed) {
  for (const int64_t id : ids_of(db.query(
           "SELECT id FROM searches AS s WHERE NOT is_current AND measured_unix_ms <= ?"
           " AND job_id NOT IN (SELECT id FROM jobs) AND NOT EXISTS (SELECT 1 FROM job_steps WHERE search_id = s.id)"
           " AND NOT (problem LIKE 'custom %' AND outcome != 'benched' AND EXISTS (SELECT 1 FROM searches AS own"
           " WHERE own.is_current AND own.id > s.id AND"
           " (own.problem, own.device, own.compiler, own.driver) = (s.problem, s.device, s.compiler, s.driver) AND"
           " EXISTS (SELECT config FROM attempts WHERE search_id = s.id AND revision = own.revision"
           " EXCEPT SELECT config FROM attempts WHERE search_id = own.id)))",
           until_unix_ms))) {
    delete_search(db, id, removed);
  }
}

}  // namespace

v1::Removed Remover::forget(const std::set<std::string>& problems, std::string_view device, bool dry_run) {
  return remove(dry_run, [&](sql::Connection& db, v1::Removed& removed) {
    std::set<std::string> kernels;
    for (const std::string& problem : problems) {
      forget_problem(db, problem, device, removed);
      if (!problem.starts_with(kCustomLineStart)) continue;
      const std::string rest = problem.substr(kCustomLineStart.size());
      kernels.insert(rest.substr(0, rest.find(' ')));
    }
    delete_unused_revisions(db, kernels, removed);
  });
}

v1::Removed Remover::prune(int64_t until_unix_ms, bool dry_run) {
  return remove(dry_run, [&](sql::Connection& db, v1::Removed& removed) {
    prune_jobs(db, until_unix_ms, removed);
    prune_searches(db, until_unix_ms, removed);
    std::set<std::string> kernels;
    for (sql::Rows rows = db.query("SELECT DISTINCT name FROM kernels"); rows.next();) kernels.insert(rows.text(0));
    delete_unused_revisions(db, kernels, removed);
  });
}

v1::Removed Remover::remove(bool dry_run, const std::function<void(sql::Connection&, v1::Removed&)>& body) {
  v1::Removed removed;
  int64_t bytes_before = 0;
  bool has_free_pages = false;
  database_.write([&](sql::Connection& db) {
    bytes_before = size_in_bytes(db);
    db.run("SAVEPOINT removal");
    body(db, removed);
    if (dry_run) return db.run("ROLLBACK TO removal");
    delete_unneeded_files(db);
    has_free_pages = db.integer("PRAGMA freelist_count") > 0;
  });
  if (dry_run) return removed;
  ++version_;
  try {
    if (has_free_pages) database_.shrink();
  } catch (const sql::TransientError& error) {
    spdlog::warn("the database keeps its size, and will use the room again: {}", error.what());
  }
  removed.set_bytes(std::max<int64_t>(bytes_before - size_in_bytes(*database_.reader()), 0));
  return removed;
}

}  // namespace warptune::server
