// Mending the rows that can be worked out again, or done without.
#include <spdlog/spdlog.h>

#include <array>

#include "kernels/catalog/devices.h"
#include "server/store/checksums.h"
#include "server/store/lessons.h"
#include "server/store/ready_answers.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

struct DamagedRow {
  const char* deletion;
  int64_t rowid;
  std::string problem;
  std::string device;
};

}  // namespace

std::optional<v1::Device> described_device(sql::Connection& db, std::string_view name) {
  std::optional<v1::Device> device =
      read_one<v1::Device>(db.query("SELECT rowid, message, * FROM devices WHERE name = ?", name));
  for (const v1::Device& built_in : kernels::built_in_devices()) {
    if (!device && built_in.name() == name) device = built_in;
  }
  return device;
}

void derive_again(sql::Connection& db, int64_t result_id) {
  const auto result = read_one<v1::Result>(db.query("SELECT id, message, * FROM searches WHERE id = ?", result_id));
  if (!result) return;
  const auto trials =
      read_all<v1::Trial>(db.query("SELECT id, message, * FROM attempts WHERE search_id = ? ORDER BY id", result_id));
  const std::optional<v1::Device> device = described_device(db, result->device());
  put_lesson(db, result_id, *result, lesson_row(device, *result, trials));
  put_ready_rows(db, *result, ready_rows(device, *result));
}

void Store::mend_derived_rows(const std::stop_token& stop) {
  if (!derived_rows_are_suspect_.exchange(false)) return;
  constexpr std::array<std::pair<const char*, const char*>, 3> kTables{{
      {"SELECT rowid, problem, device, * FROM ready_answers", "DELETE FROM ready_answers WHERE rowid = ?"},
      {"SELECT rowid, problem, device, * FROM lessons", "DELETE FROM lessons WHERE rowid = ?"},
      {"SELECT rowid, problem, device, * FROM misses", "DELETE FROM misses WHERE rowid = ?"},
  }};
  std::vector<DamagedRow> damaged;
  for (const auto& [selection, deletion] : kTables) {
    const auto db = database_->reader();
    for (sql::Rows rows = db->query(selection); !stop.stop_requested() && rows.next();) {
      if (!is_intact(rows, 3)) damaged.push_back({deletion, rows.integer(0), rows.text(1), rows.text(2)});
    }
  }
  if (damaged.empty()) return;
  spdlog::warn("{} derived row(s) of the database failed their checksums, and are replaced; check its disk",
               damaged.size());
  database_->write([&](sql::Connection& db) {
    for (const DamagedRow& row : damaged) db.run(row.deletion, row.rowid);
    for (const DamagedRow& row : damaged) derive_again(db, current_search(db, row.problem, row.device));
  });
}

}  // namespace warptune::server
