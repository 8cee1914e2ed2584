#include "server/store/searches.h"

#include <array>

#include "core/base/fail.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

/// In the order of Outcome.
constexpr auto kOutcomeWords = std::to_array<std::string_view>({"tuned", "benched", "no gain", "failed", "cut short"});
static_assert(kOutcomeWords.size() == static_cast<size_t>(Outcome::kCutShort) + 1);

template <class Value>
std::optional<Value> null_unless(bool present, Value value) {
  return present ? std::optional(std::move(value)) : std::nullopt;
}

std::optional<double> median_or_null(const v1::Trial& trial) {
  return null_unless(trial.has_timing(), trial.timing().median_us());
}

int64_t insert_result(sql::Connection& db, const v1::Result& result, Outcome outcome) {
  const v1::Trial& winner = winner_of(result);
  const bool timed = winner.has_timing();
  return insert_row(
      db, "searches",
      "INSERT INTO searches VALUES (NULL, ?,?,?, ?,?,?, ?,?,?, ?,?,?,?, ?,?,?,?, ?,?,?,?, ?,?,?, ?,?,?, 0)",  //
      result.job_id(), kOutcomeWords.at(static_cast<size_t>(outcome)), outcome == Outcome::kTuned,            //
      result.problem(), result.name(), result.device(),                                                       //
      winner.candidate().family(), winner.candidate().config(), winner.revision(),                            //
      median_or_null(winner), null_unless(timed, winner.timing().low_us()),
      null_unless(timed, winner.timing().high_us()), result.tie(),  //
      result.own().candidate().family(), result.own().candidate().config(), median_or_null(result.own()),
      median_or_null(result.library()),                                 //
      result.flops(), result.bytes(), result.tried(), result.failed(),  //
      result.compiler(), result.driver(), result.measured_unix_ms(), result, is_disturbed(result),
      null_unless(!result.imported_by().empty(), result.imported_by()));
}

void insert_trial(sql::Connection& db, int64_t search_id, const v1::Result& result, const v1::Trial& trial) {
  const v1::Candidate& candidate = trial.candidate();
  const v1::Failure::Kind kind = trial.failure().kind();
  const bool timed = trial.has_timing();
  insert_row(db, "attempts",
             "INSERT INTO attempts VALUES (NULL, ?, ?,?,?, ?,?,?,?,?, ?,?, lower(replace(?, 'KIND_', '')),?, ?, 0)",  //
             search_id, candidate.family(), candidate.config(), trial.revision(),                                     //
             median_or_null(trial), null_unless(timed, trial.timing().low_us()),
             null_unless(timed, trial.timing().high_us()),
             null_unless(candidate.has_predicted_us(), candidate.predicted_us()), trial.finalist(),  //
             trial.resources().registers(), trial.resources().shared_bytes(),                        //
             null_unless(trial.has_failure(), v1::Failure::Kind_Name(kind)),
             null_unless(trial.has_failure(), trial.failure().reason()), trial);
  if (kind == v1::Failure::KIND_WRONG || kind == v1::Failure::KIND_CRASH || kind == v1::Failure::KIND_TIMEOUT) {
    insert_rejection(db, search_id, result.problem(), result.device(), trial);
  }
}

int64_t insert_current(sql::Connection& db, const v1::Result& result, std::span<const v1::Trial> trials) {
  const int64_t previous = current_search(db, result.problem(), result.device());
  delete_precomputed(db, previous);
  update_row(db, "searches", previous, "UPDATE searches SET is_current = 0 WHERE id = ?");
  db.run("DELETE FROM misses WHERE problem = ? AND device = ?", result.problem(), result.device());
  const int64_t id = insert_search(db, result, trials, Outcome::kTuned);
  put_answers(db, id, result, "");
  return id;
}

/// The searches of a result's problem and device that were timed by another method, as ",3,7,". No column holds it.
std::string ids_timed_otherwise(sql::Connection& db, const v1::Result& result) {
  std::string ids = ",";
  for (const v1::Result& other :
       read_all<v1::Result>(db.query("SELECT id, message, * FROM searches WHERE problem = ? AND device = ?",
                                     result.problem(), result.device()))) {
    if (!are_timed_alike(other, result)) ids += fmt::format("{},", other.id());
  }
  return ids;
}

}  // namespace

int64_t insert_search(sql::Connection& db, const v1::Result& result, std::span<const v1::Trial> trials,
                      Outcome outcome) {
  const int64_t id = insert_result(db, result, outcome);
  for (const v1::Trial& trial : trials) insert_trial(db, id, result, trial);
  return id;
}

int64_t current_search(sql::Connection& db, std::string_view problem, std::string_view device) {
  return db.integer("SELECT id FROM searches WHERE problem = ? AND device = ? AND is_current", problem, device);
}

SearchStore::SearchStore(Database& database)
    : database_(database), newest_id_(database.reader()->integer("SELECT max(id) FROM searches")) {}

int64_t SearchStore::add(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome,
                         const std::optional<JobStep>& step) {
  int64_t id = 0;
  database_.write([&](sql::Connection& db) {
    id = outcome == Outcome::kTuned ? insert_current(db, result, trials) : insert_search(db, result, trials, outcome);
    if (outcome == Outcome::kTuned) {
      update_row(db, "devices", db.integer("SELECT rowid FROM devices WHERE name = ?", result.device()),
                 "UPDATE devices SET last_tuned = ?2 WHERE rowid = ?1", id);
    }
    if (step) drop_pending_trials(db, *step);
    if (step && outcome != Outcome::kFailed && outcome != Outcome::kCutShort) insert_step(db, *step, id);
  });
  if (outcome == Outcome::kTuned) note_current(id);
  return id;
}

void SearchStore::add_imported(std::span<const StoredSearch> searches,
                               const std::function<bool(size_t, const std::optional<v1::Result>&)>& accept) {
  int64_t id = 0;
  database_.write([&](sql::Connection& db) {
    for (size_t n = 0; n < searches.size(); ++n) {
      const auto& [result, trials] = searches[n];
      const auto current = read_one<v1::Result>(
          db.query("SELECT id, message, * FROM searches WHERE problem = ? AND device = ? AND is_current",
                   result.problem(), result.device()));
      if (accept(n, current)) id = insert_current(db, result, trials);
    }
  });
  note_current(id);
}

void SearchStore::note_current(int64_t result_id) {
  for (int64_t known = newest_id_; known < result_id && !newest_id_.compare_exchange_weak(known, result_id);) {
  }
}

std::vector<v1::Result> SearchStore::current_of(std::string_view problem) const {
  return read_all<v1::Result>(
      database_.query("SELECT id, message, * FROM searches WHERE problem = ? AND is_current", problem));
}

Page<v1::Result> SearchStore::current(std::string_view problem, std::string_view device, int64_t cursor,
                                      int limit) const {
  return read_page<v1::Result>(database_.query("SELECT id, message, * FROM searches WHERE id > ? AND is_current"
                                               " AND ? IN ('', problem) AND ? IN ('', device) ORDER BY id",
                                               cursor, problem, device),
                               limit);
}

Page<v1::Trial> SearchStore::trials(int64_t result_id, int64_t cursor, int limit) const {
  const auto db = database_.reader();
  if (db->integer("SELECT 1 FROM searches WHERE id = ?", result_id) == 0) {
    fail(Code::kNotFound, "there is no stored result {}; `warptune results --json` gives their ids", result_id);
  }
  if (const auto custom = read_one<v1::Result>(db->query(
          "SELECT id, message, * FROM searches WHERE id = ? AND problem LIKE 'custom %' AND outcome = 'tuned'",
          result_id))) {
    const std::string others = ids_timed_otherwise(*db, *custom);
    return read_page<v1::Trial>(
        db->query("SELECT max(a.id) AS latest, a.message, a.* FROM searches AS own"
                  " CROSS JOIN searches AS s ON (s.problem, s.device, s.compiler, s.driver) = (own.problem, "
                  "own.device, own.compiler, own.driver)"
                  " CROSS JOIN attempts AS a ON a.search_id = s.id AND a.revision = own.revision"
                  " WHERE own.id = ? AND s.id <= own.id AND s.outcome != 'benched'"
                  " AND NOT instr(?, ',' || s.id || ',') GROUP BY a.config HAVING latest > ? ORDER BY latest",
                  result_id, others, cursor),
        limit);
  }
  return read_page<v1::Trial>(
      db->query("SELECT id, message, * FROM attempts WHERE search_id = ? AND id > ? ORDER BY id", result_id, cursor),
      limit);
}

bool SearchStore::exist_for(std::string_view problem) const {
  return database_.reader()->integer("SELECT 1 FROM searches WHERE problem = ?", problem) != 0;
}

bool SearchStore::is_imported(int64_t result_id) const {
  sql::Rows row = database_.query("SELECT imported_by NOTNULL, * FROM searches WHERE id = ?", result_id);
  return next_intact(row, 1) && row.integer(0) != 0;
}

std::vector<v1::Result> SearchStore::history(std::string_view problem, std::string_view device) const {
  return read_all<v1::Result>(database_.query(
      "SELECT id, message, * FROM searches WHERE problem = ? AND device = ? AND outcome = 'tuned' ORDER BY id DESC",
      problem, device));
}

std::vector<v1::Result> SearchStore::of_kernel(std::string_view name, std::string_view device) const {
  // A blank comes after the name, and only '!' comes next in the alphabet.
  const std::string start = fmt::format("custom kernel={}", name);
  return read_all<v1::Result>(database_.query(
      "SELECT id, message, * FROM searches INDEXED BY searches_by_problem WHERE problem >= ? AND problem < ?"
      " AND device = ? AND outcome = 'tuned' ORDER BY id DESC LIMIT 1000",
      start, start + '!', device));
}

std::vector<v1::Trial> SearchStore::trials_like(const v1::Result& like, const v1::Result& oldest) const {
  const std::string others = ids_timed_otherwise(*database_.reader(), like);
  return read_all<v1::Trial>(database_.query(
      "SELECT max(a.id), a.message, a.* FROM searches AS s CROSS JOIN attempts AS a ON a.search_id = s.id"
      " WHERE s.problem = ? AND s.device = ? AND s.compiler = ? AND s.driver = ? AND s.outcome != 'benched'"
      " AND (s.id >= ? OR s.job_id = ?) AND NOT (? AND s.outcome = 'cut short' AND a.failure ISNULL)"
      " AND NOT instr(?, ',' || s.id || ',') GROUP BY a.family, a.config, a.revision",
      like.problem(), like.device(), like.compiler(), like.driver(), oldest.id(), oldest.job_id(),
      like.reference() == "majority", others));
}

std::map<std::string, int64_t> SearchStore::current_count_by_device() const {
  std::map<std::string, int64_t> counts;
  sql::Rows rows = database_.query("SELECT device, count(*) FROM searches WHERE is_current GROUP BY device");
  while (rows.next()) counts[rows.text(0)] = rows.integer(1);
  return counts;
}

}  // namespace warptune::server
