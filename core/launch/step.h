#pragma once

#include <span>

#include "core/launch/driver.h"

namespace warptune::launch {

/// Everything that is known only when a Launch runs. The context is current.
struct Bindings {
  unsigned long long context_id;
  CUstream stream;
  std::span<void* const> tensors;
  std::span<const double> scalars;
  void* scratch;
  void* counters;
  /// Of the launcher's workspace. Launches that may run at the same time have different ones.
  int workspace_number = 0;
};

/// One step of a Launch, ready to run. Thread-safe.
class Step {
 public:
  virtual ~Step() = default;
  /// Does what may fail for lack of memory, and queues nothing.
  virtual void load(const Bindings& /*bindings*/) const {}
  virtual void run(const Bindings& bindings) const = 0;
};

}  // namespace warptune::launch
