#include "server/store/ready_answers.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "server/lookup/nearest/short_hash.h"
#include "server/store/rows.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

/// The same plan needs the same program and the same compiler.
std::string planner_identity() {
  constexpr const char* kProgram = "/proc/self/exe";
  std::error_code ignored;
  std::string program = fmt::format("{} {} ", std::filesystem::file_size(kProgram, ignored),
                                    std::filesystem::last_write_time(kProgram, ignored).time_since_epoch().count());
  try {
    return program + jit::compiler_version();
  } catch (const Error&) {
    return program;
  }
}

std::string stamp_for(const v1::Device& device) {
  static const uint64_t kPlanner = short_hash(planner_identity());
  return std::to_string(short_hash(device.SerializeAsString(), kPlanner));
}

/// The winner's row, which the other trial's follows. With a hash for a key, a lookup reads one page.
int64_t first_ready_row(std::string_view problem, std::string_view device) {
  return 2 * static_cast<int64_t>(short_hash(device, short_hash(problem)) >> 2);
}

ReadyAnswer plan_answer(const v1::Problem& problem, const v1::Device& device, const v1::Trial& trial) {
  const v1::Candidate& stored = trial.candidate();
  ReadyAnswer answer{.candidate = kernels::is_library(stored.family())
                                      ? stored
                                      : kernels::complete(problem, device, stored.family(), stored.config()),
                     .time_us = trial.timing().median_us(),
                     .measured_revision = trial.revision()};
  answer.launch = kernels::make_plan(problem, device, answer.candidate).launch;
  answer.checked = kernels::digest_of(answer.launch) == trial.launch_digest();
  for (const v1::Step& step : answer.launch.steps()) {
    if (step.has_kernel()) answer.cubins.push_back(step.kernel().cubin());
  }
  return answer;
}

}  // namespace

ReadyRows ready_rows(const std::optional<v1::Device>& device, const v1::Result& result) {
  if (!device) return {};
  ReadyRows rows{stamp_for(*device)};
  try {
    const v1::Problem problem = parse_problem(result.problem());
    if (problem.has_custom() || footprint_bytes_of(problem) > device->memory_bytes()) return rows;
    const v1::Trial* winner = &winner_of(result);
    for (const v1::Trial* trial : {winner, winner == &result.own() ? &result.library() : &result.own()}) {
      if (trial->has_timing()) rows.answers.push_back(plan_answer(problem, *device, *trial));
    }
  } catch (const Error&) {
    rows.answers.clear();  // A lookup will meet the same error, and deal with it.
  }
  return rows;
}

void delete_ready_rows(sql::Connection& db, std::string_view problem, std::string_view device) {
  db.run("DELETE FROM ready_answers WHERE id IN (?1, ?1 + 1)", first_ready_row(problem, device));
}

void put_ready_rows(sql::Connection& db, const v1::Result& result, const ReadyRows& rows) {
  int64_t row = first_ready_row(result.problem(), result.device());
  delete_ready_rows(db, result.problem(), result.device());
  // A row with no family only says that there is nothing to plan.
  for (const ReadyAnswer& answer : rows.answers.empty() ? std::vector<ReadyAnswer>(1) : rows.answers) {
    const v1::Candidate& candidate = answer.candidate;
    insert_row(db, "ready_answers", "INSERT INTO ready_answers VALUES (?, ?,?,?, ?,?,?,?, ?,?,?,?,?, ?,?,?, ?, 0)",  //
               row++, result.problem(), result.device(), rows.stamp,                                                 //
               candidate.family(), candidate.config(), static_cast<int64_t>(candidate.library_version()),            //
               candidate.predicted_us(), answer.time_us, answer.checked, answer.measured_revision, result.compiler(),
               result.driver(), kernels::revision_of(candidate), fmt::format("{}", fmt::join(answer.cubins, " ")),
               answer.launch, !result.imported_by().empty());
  }
}

std::optional<ReadyAnswer> Store::ready_answer(std::string_view problem, const v1::Device& device, int rank,
                                               bool with_launch) const {
  const auto db = database_->reader();
  sql::Rows row = db->query(
      "SELECT stamp, family, config, library_version, predicted_us, time_us, checked, measured_revision, compiler,"
      " driver, cubins, launch, imported, problem = ?2 AND device = ?3 AND family != '' AND NOT EXISTS (SELECT 1 FROM"
      " rejections AS r WHERE (r.device, r.family, r.config, r.revision) = (a.device, a.family, a.config, a.revision)),"
      " * FROM ready_answers AS a WHERE id = ?1",
      first_ready_row(problem, device.name()) + rank, problem, device.name());
  if (!row.next()) return std::nullopt;
  if (!is_intact(row, 14)) {
    spdlog::warn("the planned launch of '{}' fails its checksum, and is planned again; check the disk", problem);
    derived_rows_are_suspect_ = true;
    return std::nullopt;
  }
  if (row.integer(13) == 0 || row.text(0) != stamp_for(device)) return std::nullopt;
  ReadyAnswer answer{.time_us = row.real(5),
                     .checked = row.integer(6) != 0,
                     .imported = row.integer(12) != 0,
                     .measured_revision = row.text(7),
                     .compiler = row.text(8),
                     .driver = row.text(9)};
  answer.candidate.set_family(row.text(1));
  answer.candidate.set_config(row.text(2));
  answer.candidate.set_library_version(row.integer(3));
  if (row.real(4) > 0) answer.candidate.set_predicted_us(row.real(4));
  const std::string cubins = row.text(10);
  for (size_t start = 0; start < cubins.size(); start += answer.cubins.back().size() + 1)
    answer.cubins.push_back(cubins.substr(start, cubins.find(' ', start) - start));
  if (with_launch) answer.launch = row.message<v1::Launch>(11);
  return answer;
}

bool Store::renew_ready_answers(const v1::Device& device) {
  constexpr int kAtOnce = 200;
  if (database_->reader()->integer("SELECT 1 FROM ready_answers WHERE device = ?", device.name()) == 0) return false;
  std::vector<std::pair<v1::Result, ReadyRows>> renewed;
  {
    const auto db = database_->reader();
    sql::Rows old = db->query(
        "SELECT s.id, s.message, s.* FROM"
        " (SELECT problem FROM ready_answers WHERE device = ?1 AND stamp < ?2 UNION ALL"
        " SELECT problem FROM ready_answers WHERE device = ?1 AND stamp > ?2 LIMIT ?3) AS a"
        " CROSS JOIN searches AS s ON s.problem = a.problem AND s.device = ?1 AND s.is_current",
        device.name(), stamp_for(device), kAtOnce);
    while (old.next()) renewed.emplace_back(row_message<v1::Result>(old), ReadyRows());
  }
  if (renewed.empty()) return false;
  for (auto& [result, rows] : renewed) rows = ready_rows(device, result);
  database_->write([&](sql::Connection& db) {
    for (const auto& [result, rows] : renewed) {
      if (db.integer("SELECT is_current FROM searches WHERE id = ?", result.id()) != 0)
        put_ready_rows(db, result, rows);
    }
  });
  return true;
}

}  // namespace warptune::server
