// The launcher's own workspaces: one for each stream, and one for each stream of each capture.
#pragma once

#include <cstddef>
#include <mutex>

#include "client/launch/driver.h"

namespace warptune::launch {

/// While it is held, no other thread queues work that uses the same memory.
struct WorkspaceLease {
  std::unique_lock<std::mutex> lock;
  void* scratch = nullptr;
  void* counters = nullptr;  ///< Zero whenever no launch is running.
};

/// For work that is queued on `stream` next. The context must be current. It never waits for the stream.
/// A stream's memory is kept until the process ends. A capture's is freed by the first lease after its graphs are gone.
WorkspaceLease lease_workspace(unsigned long long context_id, CUstream stream, size_t scratch_bytes,
                               size_t counter_bytes);

}  // namespace warptune::launch
