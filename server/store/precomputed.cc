#include "server/store/precomputed.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "server/base/short_hash.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

/// With a hash for its key, a lookup reads no index.
int64_t answers_row(std::string_view problem, std::string_view device) {
  return static_cast<int64_t>(short_hash(device, short_hash(problem)) >> 1);
}

/// Damaged rows are skipped and not thrown: that would stop all writes, `db forget` included, with nobody asking.
std::optional<StoredSearch> current_search_with_id(sql::Connection& db, int64_t id) {
  sql::Rows row = db.query("SELECT id, message, * FROM searches WHERE id = ? AND is_current", id);
  if (!row.next() || !is_intact(row, 2)) return std::nullopt;
  StoredSearch search{.result = row_message<v1::Result>(row)};
  for (sql::Rows rows = db.query("SELECT message, * FROM attempts WHERE search_id = ? ORDER BY id", id); rows.next();) {
    if (is_intact(rows, 1)) search.trials.push_back(rows.message<v1::Trial>(0));
  }
  return search;
}

/// The searches behind the first rows of a query for the `id` and `search_id` of `cached_answers`.
template <class... Values>
std::vector<StoredSearch> batch_of(Database& database, const char* query, const Values&... values) {
  constexpr size_t kBatch = 128;
  const auto db = database.reader();
  std::vector<StoredSearch> searches;
  for (sql::Rows rows = db->query(query, values...); searches.size() < kBatch && rows.next();) {
    std::optional<StoredSearch> search = current_search_with_id(*db, rows.integer(1));
    // A row with a damaged key would never be replaced, and would be selected for ever.
    if (search && answers_row(search->result.problem(), search->result.device()) == rows.integer(0))
      searches.push_back(std::move(*search));
  }
  return searches;
}

void put_summary(sql::Connection& db, const v1::Result& result, const std::optional<Precomputed::Summary>& summary) {
  db.run("DELETE FROM summaries WHERE search_id = ?", result.id());
  if (!summary) return;
  db.run("INSERT INTO summaries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, 0)", result.id(), summary->kind, result.device(),
         result.problem(), fmt::format("{}", fmt::join(summary->position, " ")), summary->brief, summary->text);
  const int64_t id = db.last_row_id();
  seal_summary_entry(db, id);
  seal_row(db, "summaries", id);
}

}  // namespace

void put_answers(sql::Connection& db, int64_t search_id, const v1::Result& result, std::string_view stamp,
                 std::span<const v1::LookupResponse> answers) {
  const auto nth = [&](size_t n) { return n < answers.size() ? std::optional(answers[n]) : std::nullopt; };
  insert_row(db, "cached_answers", "INSERT OR REPLACE INTO cached_answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
             answers_row(result.problem(), result.device()), search_id, result.problem(), result.device(), stamp,
             result.driver(), nth(0), nth(1));
}

void delete_precomputed(sql::Connection& db, int64_t search_id) {
  db.run("DELETE FROM summaries WHERE search_id = ?", search_id);
  if (sql::Rows row = db.query("SELECT problem, device FROM searches WHERE id = ? AND is_current", search_id);
      row.next()) {
    db.run("DELETE FROM cached_answers WHERE id = ?", answers_row(row.bytes(0), row.bytes(1)));
  }
}

void seal_summary_entry(sql::Connection& db, int64_t id) {
  sql::Rows row =
      db.query("SELECT id, search_id, device, problem, brief, position, kind, 0 FROM summaries WHERE id = ?", id);
  if (row.next()) db.run("UPDATE summaries SET entry_checksum = ? WHERE id = ?", checksum_of(row, 0), id);
}

void PrecomputedStore::put(const std::vector<StoredSearch>& searches, const Compute& compute,
                           const std::function<void(sql::Connection&)>& first) {
  std::vector<Precomputed> computed(searches.size());
  std::ranges::transform(searches, computed.begin(), compute);
  database_.write([&](sql::Connection& db) {
    if (first) first(db);
    for (size_t n = 0; n < searches.size(); ++n) {
      const v1::Result& result = searches[n].result;
      if (db.integer("SELECT is_current FROM searches WHERE id = ?", result.id()) == 0) continue;
      put_answers(db, result.id(), result, computed[n].stamp, computed[n].answers);
      put_summary(db, result, computed[n].summary);
    }
  });
  ++version_;
}

bool PrecomputedStore::fill_new(const Compute& compute) {
  const auto batch =
      batch_of(database_, "SELECT id, search_id FROM cached_answers WHERE stamp = '' ORDER BY search_id");
  if (!batch.empty()) put(batch, compute);
  return !batch.empty();
}

std::vector<std::string> PrecomputedStore::devices() const {
  const auto db = database_.reader();
  std::vector<std::string> names;
  while (true) {  // SELECT DISTINCT would read the whole index.
    sql::Rows row = db->query("SELECT device FROM cached_answers WHERE device > ? ORDER BY device LIMIT 1",
                              names.empty() ? std::string() : names.back());
    if (!row.next()) return names;
    names.push_back(row.text(0));
  }
}

bool PrecomputedStore::replace_outdated(std::string_view device, std::string_view stamp, const Compute& compute) {
  const auto batch = batch_of(database_,
                              "SELECT id, search_id FROM cached_answers WHERE device = ?1 AND stamp < ?2 UNION ALL"
                              " SELECT id, search_id FROM cached_answers WHERE device = ?1 AND stamp > ?2",
                              device, stamp);
  if (!batch.empty()) put(batch, compute);
  return !batch.empty();
}

void PrecomputedStore::repair(const Compute& compute, const std::stop_token& stop) {
  if (!may_be_damaged_.exchange(false)) return;
  std::vector<std::pair<std::string_view, int64_t>> deletions;
  std::vector<StoredSearch> searches;
  for (const std::string_view table : {"cached_answers", "summaries", "misses"}) {
    const auto db = database_.reader();
    sql::Rows rows =
        db->query(fmt::format("SELECT rowid, {}, * FROM {}", table == "misses" ? "0" : "search_id", table));
    while (!stop.stop_requested() && rows.next()) {
      if (is_intact(rows, 2)) continue;
      deletions.emplace_back(table, rows.integer(0));
      if (auto search = current_search_with_id(*db, rows.integer(1))) searches.push_back(std::move(*search));
    }
  }
  if (deletions.empty()) return;
  spdlog::warn("{} derived row(s) of the database failed their checksums, and are replaced; check its disk",
               deletions.size());
  put(searches, compute, [&](sql::Connection& db) {
    for (const auto& [table, rowid] : deletions) db.run(fmt::format("DELETE FROM {} WHERE rowid = ?", table), rowid);
  });
}

CachedAnswers PrecomputedStore::answers(std::string_view problem, std::string_view device,
                                        std::string_view stamp) const {
  enum Column { kProblem = 2, kDevice, kStamp, kDriver, kFirstAnswer, kChecksum = kFirstAnswer + 2 };
  const auto db = database_.reader();
  sql::Rows row = db->query("SELECT * FROM cached_answers WHERE id = ?", answers_row(problem, device));
  if (!row.next()) return {};
  if (!is_intact(row)) {
    spdlog::warn("the planned launch of '{}' fails its checksum, and is planned again; check the disk", problem);
    may_be_damaged_ = true;
    return {};
  }
  if (row.bytes(kProblem) != problem || row.bytes(kDevice) != device || row.bytes(kStamp) != stamp) return {};
  CachedAnswers cached{.driver = row.text(kDriver)};
  for (int column = kFirstAnswer; column < kChecksum && !row.bytes(column).empty(); ++column) {
    auto answer = row.message<v1::LookupResponse>(column);
    if (is_rejected(*db, device, answer.family(), answer.config(), answer.revision())) break;
    cached.answers.push_back(std::move(answer));
  }
  return cached;
}

std::vector<SummaryEntry> PrecomputedStore::summaries_since(std::string_view kind, int64_t& cursor) const {
  std::vector<SummaryEntry> entries;
  int64_t last = cursor;
  for (sql::Rows rows = database_.query("SELECT id, search_id, device, problem, brief, position, kind, entry_checksum"
                                        " FROM summaries WHERE kind = ? AND id > ? ORDER BY id",
                                        kind, cursor);
       rows.next();) {
    if (!is_intact(rows)) continue;
    last = rows.integer(0);
    SummaryEntry& entry = entries.emplace_back(SummaryEntry{rows.integer(1), rows.text(2), rows.text(3), rows.text(4)});
    const std::string position = rows.text(5);
    for (const char *next = position.data(), *end = next + position.size(); next < end; ++next)
      next = std::from_chars(next, end, entry.position.emplace_back()).ptr;
  }
  cursor = last;
  return entries;
}

std::map<int64_t, std::string> PrecomputedStore::summaries(const std::array<int64_t, 4>& result_ids) const {
  sql::Rows rows = database_.query(
      "SELECT search_id, summary, summaries.* FROM"
      " (SELECT ? AS wanted UNION ALL SELECT ? UNION ALL SELECT ? UNION ALL SELECT ?)"
      " CROSS JOIN summaries ON search_id = wanted",
      result_ids[0], result_ids[1], result_ids[2], result_ids[3]);
  std::map<int64_t, std::string> all;
  while (rows.next()) {
    if (is_intact(rows, 2)) all.emplace(rows.integer(0), rows.text(1));
  }
  return all;
}

}  // namespace warptune::server
