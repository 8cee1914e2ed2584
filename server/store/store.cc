#include "server/store/store.h"

#include "core/base/fail.h"
#include "core/base/hash.h"
#include "server/store/lessons.h"
#include "server/store/ready_answers.h"
#include "server/store/rows.h"
#include "tuner/replay/replay_bench.h"

namespace warptune::server {
namespace {

std::string_view outcome_word(Outcome outcome) {
  switch (outcome) {
    case Outcome::kTuned:
      return "tuned";
    case Outcome::kBenched:
      return "benched";
    case Outcome::kNoGain:
      return "no gain";
    case Outcome::kFailed:
      return "failed";
    case Outcome::kCutShort:
      break;
  }
  return "cut short";
}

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
      result.job_id(), outcome_word(outcome), outcome == Outcome::kTuned,                                     //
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

/// What is worked out from a result, so that lookups need not.
struct Derived {
  std::optional<LessonRow> lesson;
  ReadyRows ready;
};

Derived derive(Database& database, const v1::Result& result, std::span<const v1::Trial> trials) {
  const std::optional<v1::Device> device = described_device(*database.reader(), result.device());
  return {lesson_row(device, result, trials), ready_rows(device, result)};
}

int64_t insert_current(sql::Connection& db, const v1::Result& result, std::span<const v1::Trial> trials,
                       const Derived& derived) {
  update_row(db, "searches", current_search(db, result.problem(), result.device()),
             "UPDATE searches SET is_current = 0 WHERE id = ?");
  db.run("DELETE FROM misses WHERE problem = ? AND device = ?", result.problem(), result.device());
  const int64_t id = insert_search(db, result, trials, Outcome::kTuned);
  put_lesson(db, id, result, derived.lesson);
  put_ready_rows(db, result, derived.ready);
  return id;
}

int64_t device_row(sql::Connection& db, std::string_view name) {
  return db.integer("SELECT rowid FROM devices WHERE name = ?", name);
}

void upsert_device(sql::Connection& db, const v1::Device& device) {
  if (const int64_t row = device_row(db, device.name())) {
    update_row(db, "devices", row, "UPDATE devices SET message = ?2 WHERE rowid = ?1", device);
  } else {
    insert_row(db, "devices", "INSERT INTO devices VALUES (?, NULL, ?, 0)", device.name(), device);
  }
}

}  // namespace

int64_t insert_search(sql::Connection& db, const v1::Result& result, std::span<const v1::Trial> trials,
                      Outcome outcome) {
  const int64_t id = insert_result(db, result, outcome);
  for (const v1::Trial& trial : trials) insert_trial(db, id, result, trial);
  return id;
}

void insert_rejection(sql::Connection& db, int64_t search_id, std::string_view problem, std::string_view device,
                      const v1::Trial& trial) {
  insert_row(db, "rejections", "INSERT OR REPLACE INTO rejections VALUES (?, ?, ?, ?, ?, ?, 0)", device,
             trial.candidate().family(), trial.candidate().config(), trial.revision(), sha256(problem), search_id);
}

int64_t current_search(sql::Connection& db, std::string_view problem, std::string_view device) {
  return db.integer("SELECT id FROM searches WHERE problem = ? AND device = ? AND is_current", problem, device);
}

bool is_disturbed(const v1::Result& result) { return result.conditions().shared() || result.conditions().throttled(); }

const v1::Trial& winner_of(const v1::Result& result) {
  if (!result.has_library()) return result.own();
  return result.has_own() && !is_better(result.library(), result.own()) ? result.own() : result.library();
}

bool is_better(const v1::Trial& a, const v1::Trial& b) {
  return a.has_joules() && b.has_joules() ? a.joules() < b.joules() : a.timing().median_us() < b.timing().median_us();
}

Store::Store(const std::filesystem::path& file, Access access)
    : database_(std::make_unique<Database>(
          file, access == Access::kOwner ? sql::Connection::Access::kWrite : sql::Connection::Access::kRead)),
      version_(database_->reader()->integer("SELECT max(id) FROM searches")) {}

Store::~Store() = default;

void Store::keep_file_whole() { database_->checkpoint_every_write(); }

int64_t Store::add_search(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome,
                          const std::optional<JobStep>& step) {
  const Derived derived = outcome == Outcome::kTuned ? derive(*database_, result, trials) : Derived();
  int64_t id = 0;
  database_->write([&](sql::Connection& db) {
    id = outcome == Outcome::kTuned ? insert_current(db, result, trials, derived)
                                    : insert_search(db, result, trials, outcome);
    if (outcome == Outcome::kTuned) {
      update_row(db, "devices", device_row(db, result.device()), "UPDATE devices SET last_tuned = ?2 WHERE rowid = ?1",
                 id);
    }
    if (step) drop_pending_trials(db, *step);
    if (step && outcome != Outcome::kFailed && outcome != Outcome::kCutShort) insert_step(db, *step, id);
  });
  if (outcome == Outcome::kTuned) advance_version(id);
  return id;
}

void Store::add_imported(std::span<const Search> searches,
                         const std::function<bool(size_t, const std::optional<v1::Result>&)>& wanted) {
  std::vector<Derived> derived;
  for (const auto& [result, trials] : searches) derived.push_back(derive(*database_, result, trials));
  int64_t id = 0;
  database_->write([&](sql::Connection& db) {
    for (size_t n = 0; n < searches.size(); ++n) {
      const auto& [result, trials] = searches[n];
      const auto held = read_one<v1::Result>(
          db.query("SELECT id, message, * FROM searches WHERE problem = ? AND device = ? AND is_current",
                   result.problem(), result.device()));
      if (wanted(n, held)) id = insert_current(db, result, trials, derived[n]);
    }
  });
  advance_version(id);
}

void Store::advance_version(int64_t result_id) {
  for (int64_t known = version_; known < result_id && !version_.compare_exchange_weak(known, result_id);) {
  }
}

std::vector<v1::Result> Store::results_of(std::string_view problem) const {
  const auto db = database_->reader();
  return read_all<v1::Result>(
      db->query("SELECT id, message, * FROM searches WHERE problem = ? AND is_current", problem));
}

Page<v1::Result> Store::results(std::string_view problem, std::string_view device, int64_t cursor, int limit) const {
  const auto db = database_->reader();
  return read_page<v1::Result>(db->query("SELECT id, message, * FROM searches WHERE id > ? AND is_current"
                                         " AND ? IN ('', problem) AND ? IN ('', device) ORDER BY id",
                                         cursor, problem, device),
                               limit);
}

Page<v1::Trial> Store::trials(int64_t result_id, int64_t cursor, int limit) const {
  const auto db = database_->reader();
  if (db->integer("SELECT 1 FROM searches WHERE id = ?", result_id) == 0) {
    fail(Code::kNotFound, "there is no stored result {}; `warptune results --json` gives their ids", result_id);
  }
  if (db->integer("SELECT problem LIKE 'custom %' AND outcome = 'tuned' FROM searches WHERE id = ?", result_id) != 0) {
    return read_page<v1::Trial>(
        db->query("SELECT max(a.id) AS latest, a.message, a.* FROM searches AS own"
                  " CROSS JOIN searches AS s ON (s.problem, s.device, s.compiler, s.driver) = (own.problem, "
                  "own.device, own.compiler, own.driver)"
                  " CROSS JOIN attempts AS a ON a.search_id = s.id AND a.revision = own.revision"
                  " WHERE own.id = ? AND s.id <= own.id AND s.outcome != 'benched' GROUP BY a.config HAVING latest > ? "
                  "ORDER BY latest",
                  result_id, cursor),
        limit);
  }
  return read_page<v1::Trial>(
      db->query("SELECT id, message, * FROM attempts WHERE search_id = ? AND id > ? ORDER BY id", result_id, cursor),
      limit);
}

bool Store::has_searches_of(std::string_view problem) const {
  return database_->reader()->integer("SELECT 1 FROM searches WHERE problem = ?", problem) != 0;
}

bool Store::is_imported(int64_t result_id) const {
  const auto db = database_->reader();
  sql::Rows row = db->query("SELECT imported_by NOTNULL, * FROM searches WHERE id = ?", result_id);
  if (!row.next()) return false;
  require_intact(row, 1);
  return row.integer(0) != 0;
}

std::vector<v1::Result> Store::history(std::string_view problem, std::string_view device) const {
  const auto db = database_->reader();
  return read_all<v1::Result>(db->query(
      "SELECT id, message, * FROM searches WHERE problem = ? AND device = ? AND outcome = 'tuned' ORDER BY id DESC",
      problem, device));
}

std::vector<v1::Result> Store::results_of_kernel(std::string_view name, std::string_view device) const {
  const auto db = database_->reader();
  // A blank comes after the name, and only '!' comes next in the alphabet.
  const std::string start = fmt::format("custom kernel={}", name);
  return read_all<v1::Result>(
      db->query("SELECT id, message, * FROM searches INDEXED BY searches_by_problem WHERE problem >= ? AND problem < ?"
                " AND device = ? AND outcome = 'tuned' ORDER BY id DESC LIMIT 1000",
                start, start + '!', device));
}

std::vector<v1::Trial> Store::trials_like(const v1::Result& like, const v1::Result& oldest) const {
  const auto db = database_->reader();
  return read_all<v1::Trial>(
      db->query("SELECT max(a.id), a.message, a.* FROM searches AS s CROSS JOIN attempts AS a ON a.search_id = s.id"
                " WHERE s.problem = ? AND s.device = ? AND s.compiler = ? AND s.driver = ? AND s.outcome != 'benched'"
                " AND (s.id >= ? OR s.job_id = ?) AND NOT (? AND s.outcome = 'cut short' AND a.failure ISNULL)"
                " GROUP BY a.family, a.config, a.revision",
                like.problem(), like.device(), like.compiler(), like.driver(), oldest.id(), oldest.job_id(),
                like.reference() == "majority"));
}

void Store::put_device(const v1::Device& device) {
  database_->write([&](sql::Connection& db) { upsert_device(db, device); });
  ++devices_version_;
}

std::optional<v1::Device> Store::device(std::string_view name) const {
  const auto db = database_->reader();
  return read_one<v1::Device>(db->query("SELECT rowid, message, * FROM devices WHERE name = ?", name));
}

std::vector<v1::Device> Store::devices() const {
  const auto db = database_->reader();
  return read_all<v1::Device>(db->query("SELECT rowid, message, * FROM devices ORDER BY name"));
}

std::string Store::last_tuned_device() const {
  const auto db = database_->reader();
  sql::Rows rows = db->query("SELECT * FROM devices WHERE last_tuned AND instr(name, ?) != 1 ORDER BY last_tuned DESC",
                             tuner::kReplayPrefix);
  if (!rows.next()) return "";
  require_intact(rows);
  return rows.text(0);
}

std::map<std::string, int64_t> Store::result_counts() const {
  const auto db = database_->reader();
  std::map<std::string, int64_t> counts;
  sql::Rows rows = db->query("SELECT device, count(*) FROM searches WHERE is_current GROUP BY device");
  while (rows.next()) counts[rows.text(0)] = rows.integer(1);
  return counts;
}

void Store::put_census(std::string_view host_key, const Census& census) {
  database_->write([&](sql::Connection& db) {
    db.execute("DELETE FROM probe; DELETE FROM probed_gpus");
    insert_row(db, "probe", "INSERT INTO probe VALUES (?, ?, 0)", host_key, census.no_gpu_reason);
    for (const tuner::Gpu& gpu : census.gpus) {
      insert_row(db, "probed_gpus", "INSERT INTO probed_gpus VALUES (?, ?, ?, 0)", gpu.ordinal, gpu.uuid, gpu.device);
      upsert_device(db, gpu.device);
    }
  });
  ++devices_version_;
}

std::optional<Census> Store::census(std::string_view host_key) const {
  const auto db = database_->reader();
  sql::Rows probe = db->query("SELECT * FROM probe WHERE host_key = ?", host_key);
  if (!probe.next() || !is_intact(probe)) return std::nullopt;  // A new probe replaces it.
  Census census{.no_gpu_reason = probe.text(1)};
  sql::Rows gpus = db->query("SELECT * FROM probed_gpus ORDER BY ordinal");
  while (gpus.next()) {
    if (!is_intact(gpus)) return std::nullopt;
    census.gpus.push_back({static_cast<int>(gpus.integer(0)), gpus.text(1), gpus.message<v1::Device>(2)});
  }
  return census;
}

}  // namespace warptune::server
