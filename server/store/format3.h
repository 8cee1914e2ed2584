// The step from format 2 to format 3.
#pragma once

#include "server/store/sqlite.h"

namespace warptune::server {

/// Adds checksums, the files of custom kernels and the labels of imports, and moves each result of a search for the
/// least energy to a key of its own.
void upgrade_to_format_3(sql::Connection& db);

}  // namespace warptune::server
