#pragma once

#include <span>

#include "client/launch/driver.h"

namespace warptune::launch {

/// Everything that is known only when a Launch runs. The context is current.
struct Bindings {
  unsigned long long context_id;
  CUstream stream;
  std::span<void* const> tensors;
  std::span<const double> scalars;
  void* scratch;
  void* counters;
};

/// One step of a Launch, ready to run. Thread-safe.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Bindings& bindings) const = 0;
};

}  // namespace warptune::launch
