// `warptuned db …`: work on a database's file, beside its server or without one.
#pragma once

#include <filesystem>

namespace warptune::server {

void run_db_check(const std::filesystem::path& database, bool json);

/// Writes its current results whose id is above `after`, with their trials, as length-delimited ImportResultsRequests,
/// for `warptune db merge`.
void run_db_dump(const std::filesystem::path& database, int64_t after, const std::filesystem::path& file);

}  // namespace warptune::server
