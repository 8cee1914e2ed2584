#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "kernels/family/plan.h"
#include "kernels/ptx/integers.h"

namespace warptune::kernels {

/// Builds the step of a kernel that takes one struct. Fields known only at launch become patches.
class KernelStepBase {
 public:
  KernelStepBase(const KernelStepBase&) = delete;
  KernelStepBase& operator=(const KernelStepBase&) = delete;

  v1::KernelStep& step() { return step_; }

  template <class T>
  void bind(T*& field, const v1::Address& address) {
    *patch_at(&field).mutable_address() = address;
  }
  void bind(gpu::TensorMap& field, v1::TensorMap map) { *patch_at(&field).mutable_tensor_map() = std::move(map); }
  void bind_scalar(double& field, int index) { patch_at(&field).set_scalar(index); }

  /// Where a field starts in the arguments.
  [[nodiscard]] uint32_t offset_of(const void* field) const {
    return static_cast<uint32_t>(static_cast<const char*>(field) - block_);
  }

  /// A line of `blocks` blocks.
  void set_geometry(int64_t blocks, int64_t threads);

  /// Appends the step to the plan as it is now. It may then be changed, and appended again.
  void finish(const std::string& entry, jit::Source source, Plan& plan);

 protected:
  KernelStepBase(const void* arguments, size_t size) : block_(static_cast<const char*>(arguments)), size_(size) {}
  ~KernelStepBase() = default;

 private:
  v1::Patch& patch_at(const void* field);

  const char* block_;
  size_t size_;
  v1::KernelStep step_;
};

template <class Arguments>
class KernelStep : public KernelStepBase {
  static_assert(sizeof(Arguments) <= 4096, "a launch takes no more");

 public:
  /// The padding is zeroed too, so that equal launches have equal bytes.
  KernelStep() : KernelStepBase(&arguments, sizeof arguments) { std::memset(&arguments, 0, sizeof arguments); }

  Arguments arguments;
};

/// Sets aside part of the plan's workspace.
v1::Address reserve_scratch(Plan& plan, int64_t bytes);
v1::Address reserve_counters(Plan& plan, int64_t bytes);

/// Calls `add_steps` for each part. They all use the same workspace, since each waits for the one before.
template <class Parts, class AddSteps>
void build_in_turn(Plan& plan, const Parts& parts, const AddSteps& add_steps) {
  v1::Launch& launch = plan.launch;
  const int64_t first_scratch = launch.scratch_bytes(), first_counter = launch.counter_bytes();
  for (const auto& part : parts) {
    const int64_t most_scratch = launch.scratch_bytes(), most_counters = launch.counter_bytes();
    launch.set_scratch_bytes(first_scratch);
    launch.set_counter_bytes(first_counter);
    add_steps(part);
    launch.set_scratch_bytes(std::max(most_scratch, launch.scratch_bytes()));
    launch.set_counter_bytes(std::max(most_counters, launch.counter_bytes()));
  }
}

constexpr int64_t kWorkspaceAlignment = 256;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

struct Range {
  int64_t first = 0, count = 0;
};

/// Cuts `whole` into ranges of `part`. The last may be shorter.
std::vector<Range> ranges_of(int64_t whole, int64_t part);

}  // namespace warptune::kernels
