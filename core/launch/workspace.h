// The launcher's own workspaces. Streams share a pool of them, and a captured graph keeps those that it uses.
#pragma once

#include <cstddef>

#include "core/launch/driver.h"

namespace warptune::launch {

struct Workspace;

/// A workspace for the work that is queued on `stream` during this object's life. No other stream or graph gets it
/// until that work has ended. The context must be current. It never waits for the stream.
///
/// A workspace that has lain idle for a second, or whose graph is gone, is freed by the next lease.
class WorkspaceLease {
 public:
  WorkspaceLease(unsigned long long context_id, CUstream stream, size_t scratch_bytes, size_t counter_bytes);
  ~WorkspaceLease();
  WorkspaceLease(const WorkspaceLease&) = delete;
  WorkspaceLease& operator=(const WorkspaceLease&) = delete;

  [[nodiscard]] void* scratch() const;
  /// They are zero whenever no launch is running.
  [[nodiscard]] void* counters() const;
  /// A small number that no other workspace of the context has at this time.
  [[nodiscard]] int number() const;

 private:
  Workspace* workspace_;
  CUstream stream_;
};

/// Frees the streams' workspaces whose work has ended. The context must be current.
void free_idle_workspaces(unsigned long long context_id);

}  // namespace warptune::launch
