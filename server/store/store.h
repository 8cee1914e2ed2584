// All that the server remembers.
#pragma once

#include <filesystem>

#include "server/store/checks.h"
#include "server/store/devices.h"
#include "server/store/jobs.h"
#include "server/store/kernels.h"
#include "server/store/misses.h"
#include "server/store/precomputed.h"
#include "server/store/removal.h"
#include "server/store/searches.h"

namespace warptune::server {

/// One database, with a class for each subject. All are thread-safe. A write is one transaction, and is on disk when it
/// returns. A read never waits for a write. A row that fails its checksum is left out if it can be computed again, and
/// is otherwise thrown as damage.
struct Store {
  using Access = sql::Connection::Access;

  /// For kWrite the caller holds the database's lock. kRead is safe beside a running owner. Throws as Database does.
  explicit Store(const std::filesystem::path& file, Access access = Access::kWrite) : database(file, access) {}

  mutable Database database;
  SearchStore searches{database};
  CheckStore checks{database};
  PrecomputedStore precomputed{database};
  JobStore jobs{database};
  KernelStore kernels{database};
  DeviceStore devices{database};
  MissStore misses{database};
  Remover remover{database};
};

}  // namespace warptune::server
