#include "server/store/kernels.h"

#include "core/base/hash.h"
#include "core/problem/objective.h"
#include "server/store/files.h"
#include "server/store/rows.h"

namespace warptune::server {

void KernelStore::put(const v1::Problem& problem, bool is_tuned, const ReadFile& read) {
  const v1::Custom& custom = problem.custom();
  const bool is_for_one = custom.definition().compiler() == v1::Kernel::COMPILER_TRITON;
  const std::string line = is_for_one ? with_objective(problem.text(), v1::OBJECTIVE_TIME) : "";
  database_.write([&](sql::Connection& db) {
    for (const auto& [key, use] : files_of(custom.definition())) {
      if (server::has_file(db, key)) {
        if (use == FileUse::kKernel) keep_file_for_kernel(db, key);
      } else if (const std::optional<std::string> bytes = read(key)) {
        insert_file(db, key, *bytes, use);
      }
    }
    if (!is_tuned && db.integer("SELECT 1 FROM kernels WHERE name = ? AND revision = ? AND problem = ?",
                                custom.kernel(), custom.revision(), line) != 0) {
      return;
    }
    const int64_t rank =
        is_tuned ? 1 + db.integer("SELECT max(tuned) FROM kernels WHERE name = ?", custom.kernel()) : 0;
    insert_row(db, "kernels", "INSERT OR REPLACE INTO kernels VALUES (?, ?, ?, ?, ?, 0)", custom.kernel(),
               custom.revision(), line, rank, custom.definition());
  });
}

std::optional<v1::Kernel> KernelStore::find(const v1::Problem& problem, std::string_view revision) const {
  const auto db = database_.reader();
  const std::string& name = problem.custom().kernel();
  const std::string line = with_objective(problem.text(), v1::OBJECTIVE_TIME);
  if (revision.empty()) {
    // A damaged rank would make another revision the latest.
    for (sql::Rows rows = db->query("SELECT * FROM kernels WHERE name = ? AND problem IN ('', ?)", name, line);
         rows.next();) {
      require_intact(rows);
    }
  }
  return read_one<v1::Kernel>(db->query(
      "SELECT rowid, message, * FROM kernels WHERE name = ?1 AND problem IN ('', ?2) AND revision ="
      " coalesce(nullif(?3, ''), (SELECT revision FROM kernels WHERE name = ?1 AND tuned ORDER BY tuned DESC))",
      name, line, revision));
}

bool KernelStore::has_file(std::string_view key) const { return server::has_file(*database_.reader(), key); }

std::optional<std::string> KernelStore::file(std::string_view key) const {
  const auto db = database_.reader();
  sql::Rows file = db->query("SELECT * FROM files WHERE key = ? AND bytes NOTNULL", key);
  if (!next_intact(file)) return std::nullopt;
  std::string bytes;
  bytes.reserve(file.integer(1));
  for (sql::Rows pieces = db->query("SELECT data FROM file_pieces WHERE key = ? ORDER BY position", key);
       pieces.next();) {
    bytes += pieces.bytes(0);
  }
  if (sha256(bytes) != key) db->refuse_as_damaged("a custom kernel's file does not match its hash");
  return bytes;
}

void KernelStore::adopt_files(const ReadFile& read) {
  std::map<std::string, FileUse> awaited;
  for (sql::Rows rows = database_.query("SELECT key, is_transient FROM files WHERE bytes ISNULL"); rows.next();)
    awaited[rows.text(0)] = rows.integer(1) != 0 ? FileUse::kJob : FileUse::kKernel;
  for (const auto& file : awaited) {
    if (const std::optional<std::string> bytes = read(file.first))
      database_.write([&](sql::Connection& db) { insert_file(db, file.first, *bytes, file.second); });
  }
}

}  // namespace warptune::server
