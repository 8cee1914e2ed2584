#pragma once

#include <memory>
#include <span>
#include <string>

#include "core/launch/driver.h"
#include "warptune/v1/launch.pb.h"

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
  /// Whether a step that can use dependent launch should.
  bool may_overlap = true;
};

/// One step of a Launch, ready to run. Thread-safe.
class Step {
 public:
  virtual ~Step() = default;
  /// Does what may fail for lack of memory, and queues nothing.
  virtual void load(const Bindings& /*bindings*/) const {}
  virtual void run(const Bindings& bindings) const = 0;
};

// In each of these, `step` is part of `launch`, which must outlive the result. They throw kInternal if it is malformed.

/// `cubin` must outlive it too. It is loaded by the first run in each context, and stays loaded, because a graph may
/// still hold the kernel.
std::unique_ptr<Step> make_kernel_step(const v1::Launch& launch, const v1::KernelStep& step, const std::string& cubin);

/// The shared object is loaded at the first run, and stays until the process ends.
std::unique_ptr<Step> make_plugin_step(const v1::Launch& launch, const v1::PluginStep& step, std::string object);

/// Both throw kFailedPrecondition unless this process has the step's version of the library.
std::unique_ptr<Step> make_cublaslt_step(const v1::Launch& launch, const v1::LibraryStep& step);
std::unique_ptr<Step> make_cudnn_step(const v1::Launch& launch, const v1::LibraryStep& step);

}  // namespace warptune::launch
