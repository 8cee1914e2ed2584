#include "server/store/kernels.h"

#include <map>
#include <set>

#include "core/base/hash.h"
#include "core/problem/objective.h"
#include "core/spec/definition.h"
#include "server/store/rows.h"

namespace warptune::server {
namespace {

/// A blob may have 1 GB at most, and SQLite copies it several times.
constexpr size_t kPieceBytes = 1 << 20;

/// Less free space than this is left in the file for the next writes to use.
constexpr int64_t kWorthShrinkingBytes = 16 << 20;

/// How long a file is needed.
enum class FileUse {
  kJob,     ///< Cases, and the tensors of a Triton call. A client sends them again whenever it tunes.
  kKernel,  ///< As long as the definition is stored.
};

/// The kernel's files, by key.
std::map<std::string, FileUse> files_of(const v1::Kernel& kernel) {
  std::map<std::string, FileUse> files;
  const FileUse of_data = kernel.compiler() == v1::Kernel::COMPILER_TRITON ? FileUse::kJob : FileUse::kKernel;
  for (const v1::Kernel::Buffer& buffer : kernel.buffers())
    files[buffer.data().artifact()] = files[buffer.expected().artifact()] = of_data;
  for (const auto& [path, key] : kernel.files()) files[key] = FileUse::kKernel;
  for (const v1::Kernel::Variant& variant : kernel.variants()) {
    files[variant.cubin()] = FileUse::kKernel;
    for (const auto& [form, key] : variant.forms()) files[key] = FileUse::kKernel;
  }
  files.erase("");
  return files;
}

std::map<std::string, FileUse> files_of(const v1::Custom& custom) {
  std::map<std::string, FileUse> files = files_of(custom.definition());
  for (const std::string& key : spec::artifacts_of(custom)) files.try_emplace(key, FileUse::kJob);
  return files;
}

bool holds_file(sql::Connection& db, std::string_view key) {
  return db.integer("SELECT 1 FROM files WHERE key = ? AND bytes NOTNULL", key) != 0;
}

void insert_file(sql::Connection& db, std::string_view key, std::string_view bytes, FileUse use) {
  insert_row(db, "files", "INSERT OR REPLACE INTO files VALUES (?, ?, ?, 0)", key, std::ssize(bytes),
             use == FileUse::kJob);
  for (int64_t position = 0; !bytes.empty(); ++position) {
    const std::string_view piece = bytes.substr(0, kPieceBytes);
    bytes.remove_prefix(piece.size());
    // Sealing the row afterwards would write it twice.
    sql::Rows row = db.query("SELECT ?, ?, CAST(? AS BLOB), 0", key, position, piece);
    row.next();
    db.run("INSERT INTO file_pieces VALUES (?, ?, CAST(? AS BLOB), ?)", key, position, piece, checksum_of(row, 0));
  }
}

void delete_file(sql::Connection& db, std::string_view key) {
  db.run("DELETE FROM file_pieces WHERE key = ?", key);
  db.run("DELETE FROM files WHERE key = ?", key);
}

/// The files that unfinished jobs need, including those of the stored kernels that they name.
std::set<std::string> files_in_jobs(sql::Connection& db) {
  KernelsInJobs in_jobs = kernels_in_jobs(db);
  for (const std::string& name : in_jobs.names) {
    for (const v1::Kernel& kernel :
         read_all<v1::Kernel>(db.query("SELECT rowid, message, * FROM kernels WHERE name = ?", name))) {
      for (const auto& [key, use] : files_of(kernel)) in_jobs.files.insert(key);
    }
  }
  return std::move(in_jobs.files);
}

std::map<std::string, FileUse> needed_files(sql::Connection& db) {
  std::map<std::string, FileUse> needed;
  for (const std::string& key : files_in_jobs(db)) needed[key] = FileUse::kJob;
  for (sql::Rows rows = db.query("SELECT rowid, message, * FROM kernels"); rows.next();) {
    for (const auto& [key, use] : files_of(row_message<v1::Kernel>(rows))) {
      if (use == FileUse::kKernel) needed[key] = use;
    }
  }
  return needed;
}

std::vector<std::string> transient_files_of_ended_jobs(sql::Connection& db) {
  std::vector<std::string> keys;
  for (sql::Rows rows = db.query("SELECT * FROM files WHERE is_transient"); next_intact(rows);)
    keys.push_back(rows.text(0));
  if (keys.empty()) return keys;
  const std::set<std::string> needed = files_in_jobs(db);
  std::erase_if(keys, [&](const std::string& key) { return needed.contains(key); });
  return keys;
}

}  // namespace

KernelsInJobs kernels_in_jobs(sql::Connection& db) {
  KernelsInJobs in_jobs;
  for (sql::Rows rows = db.query("SELECT job_id, message, * FROM job_requests"); rows.next();) {
    for (const auto request = row_message<v1::SubmitJobRequest>(rows); const v1::Problem& each : request.problems()) {
      if (!each.has_custom()) continue;
      in_jobs.names.insert(each.custom().kernel());
      for (const auto& [key, use] : files_of(each.custom())) in_jobs.files.insert(key);
    }
  }
  return in_jobs;
}

void await_missing_files(sql::Connection& db) {
  for (const auto& [key, use] : needed_files(db)) {
    if (!holds_file(db, key))
      insert_row(db, "files", "INSERT OR REPLACE INTO files VALUES (?, NULL, ?, 0)", key, use == FileUse::kJob);
  }
}

void delete_unneeded_files(sql::Connection& db) {
  const std::map<std::string, FileUse> needed = needed_files(db);
  for (sql::Rows rows = db.query("SELECT key FROM files"); rows.next();) {
    if (const std::string key = rows.text(0); !needed.contains(key)) delete_file(db, key);
  }
}

void KernelStore::put(const v1::Problem& problem, bool is_tuned, const ReadFile& read) {
  const v1::Custom& custom = problem.custom();
  const bool is_for_one = custom.definition().compiler() == v1::Kernel::COMPILER_TRITON;
  const std::string line = is_for_one ? with_objective(problem.text(), v1::OBJECTIVE_TIME) : "";
  database_.write([&](sql::Connection& db) {
    for (const auto& [key, use] : files_of(custom)) {
      if (holds_file(db, key)) {
        if (use == FileUse::kJob) continue;
        update_row(db, "files", db.integer("SELECT rowid FROM files WHERE key = ? AND is_transient", key),
                   "UPDATE files SET is_transient = 0 WHERE rowid = ?");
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

bool KernelStore::has_file(std::string_view key) const { return holds_file(*database_.reader(), key); }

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

void KernelStore::drop_transient_files() {
  if (transient_files_of_ended_jobs(*database_.reader()).empty()) return;
  int64_t free_bytes = 0;
  database_.write([&](sql::Connection& db) {
    for (const std::string& key : transient_files_of_ended_jobs(db)) delete_file(db, key);
    free_bytes = db.integer("PRAGMA freelist_count") * db.integer("PRAGMA page_size");
  });
  if (free_bytes >= kWorthShrinkingBytes) database_.shrink();
}

}  // namespace warptune::server
