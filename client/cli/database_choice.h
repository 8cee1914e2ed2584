// Which database a command means.
#pragma once

#include "client/cli/options.h"

namespace warptune::cli {

/// Whether --server or WARPTUNE_SERVER gives an address.
bool names_server(const Options& options);

/// Throws kNotFound if the database does not exist.
void require_database(const Options& options);

/// The same, but only if --db names it. The usual one is simply empty until its first job.
void require_named_database(const Options& options);

/// For a command that can answer without one.
void remark_on_missing_database(const Options& options);

}  // namespace warptune::cli
