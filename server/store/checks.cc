#include "server/store/checks.h"

#include "core/base/hash.h"
#include "core/problem/objective.h"
#include "server/store/rows.h"

namespace warptune::server {

void insert_rejection(sql::Connection& db, int64_t search_id, std::string_view problem, std::string_view device,
                      const v1::Trial& trial) {
  insert_row(db, "rejections", "INSERT OR REPLACE INTO rejections VALUES (?, ?, ?, ?, ?, ?, 0)", device,
             trial.candidate().family(), trial.candidate().config(), trial.revision(), sha256(problem), search_id);
}

bool is_rejected(sql::Connection& db, std::string_view device, std::string_view family, std::string_view config,
                 std::string_view revision) {
  return db.integer("SELECT 1 FROM rejections WHERE (device, family, config) = (?, ?, ?) AND ? IN (revision, '')",
                    device, family, config, revision) != 0;
}

bool CheckStore::has_failed(std::string_view device, const v1::Candidate& candidate, std::string_view revision) const {
  return is_rejected(*database_.reader(), device, candidate.family(), candidate.config(), revision);
}

int64_t CheckStore::last_failure(std::string_view problem, std::string_view device, const v1::Candidate& candidate,
                                 std::string_view revision) const {
  sql::Rows row = database_.query(
      "SELECT search_id, * FROM rejections WHERE (device, family, config) = (?, ?, ?) AND ? IN (revision, '')"
      " AND problem_hash IN (?, ?) ORDER BY search_id DESC",
      device, candidate.family(), candidate.config(), revision, sha256(with_objective(problem, v1::OBJECTIVE_TIME)),
      sha256(with_objective(problem, v1::OBJECTIVE_ENERGY)));
  return next_intact(row, 1) ? row.integer(0) : 0;
}

std::optional<std::string> CheckStore::later_failure(const v1::Result& result, const v1::Trial& trial) const {
  const v1::Candidate& candidate = trial.candidate();
  const int64_t search_id = last_failure(result.problem(), result.device(), candidate, trial.revision());
  if (search_id <= result.id()) return std::nullopt;
  const auto failed = read_one<v1::Trial>(database_.query(
      "SELECT id, message, * FROM attempts WHERE (search_id, family, config) = (?, ?, ?) AND failure NOTNULL",
      search_id, candidate.family(), candidate.config()));
  return failed ? failed->failure().reason() : "the trial that says why has been removed";
}

std::vector<std::string> CheckStore::configs_failed_since(int64_t result_id, std::string_view problem,
                                                          std::string_view device, std::string_view family) const {
  std::vector<std::string> configs;
  for (sql::Rows rows = database_.query(
           "SELECT config FROM rejections WHERE (device, family, problem_hash) = (?, ?, ?) AND search_id > ?", device,
           family, sha256(problem), result_id);
       rows.next();) {
    configs.push_back(rows.text(0));
  }
  return configs;
}

bool CheckStore::has_passing_trial(std::string_view device, std::string_view family, std::string_view revision) const {
  return database_.reader()->integer(
             "SELECT 1 FROM searches AS s CROSS JOIN attempts AS a ON a.search_id = s.id WHERE s.device = ?"
             " AND s.imported_by ISNULL AND a.family = ? AND a.revision = ? AND a.time_us NOTNULL AND NOT EXISTS"
             " (SELECT 1 FROM rejections AS r WHERE"
             " (r.device, r.family, r.config, r.revision) = (s.device, a.family, a.config, a.revision)) LIMIT 1",
             device, family, revision) != 0;
}

// A first check is stored as a bench that belongs to no job.
std::vector<std::pair<std::string, v1::Trial>> CheckStore::first_checks(std::string_view problem,
                                                                        const v1::Candidate& candidate,
                                                                        std::string_view revision) const {
  std::vector<std::pair<std::string, v1::Trial>> checks;
  for (sql::Rows rows =
           database_.query("SELECT s.device, a.message, a.* FROM searches AS s INDEXED BY searches_by_problem"
                           " CROSS JOIN attempts AS a ON a.search_id = s.id WHERE s.problem = ? AND s.job_id = 0"
                           " AND s.outcome = 'benched' AND (a.family, a.config, a.revision) = (?, ?, ?)",
                           problem, candidate.family(), candidate.config(), revision);
       rows.next();) {
    checks.emplace_back(rows.text(0), row_message<v1::Trial>(rows));
  }
  return checks;
}

}  // namespace warptune::server
