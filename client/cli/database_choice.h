// Which database a command means.
#pragma once

#include "client/cli/options.h"

namespace warptune::cli {

/// Returns the address that --server or WARPTUNE_SERVER gives, or an empty string.
std::string server_address(const Options& options);

/// Throws kNotFound if the database does not exist.
void require_database(const Options& options);

/// Throws only for a database that --db names. The default database counts as empty until its first job.
void require_named_database(const Options& options);

/// Warns about a missing database, for a command that can answer without it.
void remark_on_missing_database(const Options& options);

}  // namespace warptune::cli
