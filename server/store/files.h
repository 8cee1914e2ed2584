// The tables `files` and `file_pieces`: what the definitions of custom kernels name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "server/store/sqlite.h"
#include "warptune/v1/kernel.pb.h"

namespace warptune::server {

/// How long a file is needed.
enum class FileUse {
  kJob,     ///< The tensors of a Triton call. Its client sends them again whenever it tunes.
  kKernel,  ///< As long as the definition is stored.
};

/// The kernel's files, by key.
std::map<std::string, FileUse> files_of(const v1::Kernel& kernel);

bool has_file(sql::Connection& db, std::string_view key);
void insert_file(sql::Connection& db, std::string_view key, std::string_view bytes, FileUse use);
/// Makes a file that was stored for a job last as long as a kernel needs it.
void keep_file_for_kernel(sql::Connection& db, std::string_view key);

/// The custom kernels that the jobs which have not ended run, and the files of the definitions that they came with.
struct KernelsInJobs {
  std::set<std::string> names;
  std::set<std::string> files;
};
KernelsInJobs kernels_in_jobs(sql::Connection& db);

/// Lists the files that are needed and not stored, for KernelStore::adopt_files.
void await_missing_files(sql::Connection& db);

/// Removes those that neither a stored definition nor an unfinished job needs.
void delete_unneeded_files(sql::Connection& db);

}  // namespace warptune::server
