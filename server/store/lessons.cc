#include "server/store/lessons.h"

#include <fmt/format.h>

#include <charconv>

#include "server/lookup/nearest/lesson.h"
#include "server/lookup/nearest/place.h"
#include "server/store/checksums.h"
#include "server/store/database.h"
#include "server/store/store.h"
#include "warptune/error.h"

namespace warptune::server {

std::optional<LessonRow> lesson_row(const std::optional<v1::Device>& device, const v1::Result& result,
                                    std::span<const v1::Trial> trials) {
  if (!device) return std::nullopt;
  try {
    const v1::Problem problem = parse_problem(result.problem());
    // Neighbours are ranked by time, so the winners of searches for the least energy would mislead.
    if (problem.has_custom() || problem.least_energy()) return std::nullopt;
    const auto lesson = lesson_of(problem, *device, result, trials);
    if (!lesson) return std::nullopt;
    Place place = place_of(problem);
    const std::string text = format_lesson(*lesson);
    return LessonRow{std::move(place.kind), fmt::format("{}", fmt::join(place.position, " ")),
                     format_lesson(parse_lesson(text, kBriefLeads)), text};
  } catch (const Error&) {
    return std::nullopt;  // The result itself must not be lost over this.
  }
}

void put_lesson(sql::Connection& db, int64_t result_id, const v1::Result& result, const std::optional<LessonRow>& row) {
  db.run("DELETE FROM lessons WHERE search_id IN (SELECT id FROM searches WHERE problem = ? AND device = ?)",
         result.problem(), result.device());
  if (!row) return;
  db.run("INSERT INTO lessons VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0)", result_id, row->kind, result.device(),
         result.problem(), row->position, row->brief, row->lesson);
  seal_brief(db, result_id);
  seal_row(db, "lessons", result_id);
}

void seal_brief(sql::Connection& db, int64_t result_id) {
  sql::Rows row = db.query(
      "SELECT search_id, device, problem, position, brief, kind, 0 FROM lessons WHERE search_id = ?", result_id);
  if (row.next()) db.run("UPDATE lessons SET brief_checksum = ? WHERE search_id = ?", checksum_of(row, 0), result_id);
}

std::vector<Store::Placed> Store::placed_since(std::string_view kind, int64_t result_id) const {
  const auto db = database_->reader();
  sql::Rows rows = db->query(
      "SELECT search_id, device, problem, position, brief, kind, brief_checksum FROM lessons"
      " WHERE kind = ? AND search_id > ? ORDER BY search_id",
      kind, result_id);
  std::vector<Placed> all;
  while (rows.next()) {
    if (!is_intact(rows)) continue;
    Placed& placed = all.emplace_back(Placed{rows.integer(0), rows.text(1), rows.text(2), rows.text(4)});
    const std::string position = rows.text(3);
    for (const char *next = position.data(), *end = next + position.size(); next < end; ++next)
      next = std::from_chars(next, end, placed.position.emplace_back()).ptr;
  }
  return all;
}

std::map<int64_t, std::string> Store::lessons(const std::array<int64_t, 4>& result_ids) const {
  const auto db = database_->reader();
  sql::Rows rows = db->query(
      "SELECT search_id, lesson, lessons.* FROM"
      " (SELECT ? AS id UNION ALL SELECT ? UNION ALL SELECT ? UNION ALL SELECT ?)"
      " CROSS JOIN lessons ON search_id = id",
      result_ids[0], result_ids[1], result_ids[2], result_ids[3]);
  std::map<int64_t, std::string> all;
  while (rows.next()) {
    if (is_intact(rows, 2)) all.emplace(rows.integer(0), rows.text(1));
  }
  return all;
}

}  // namespace warptune::server
