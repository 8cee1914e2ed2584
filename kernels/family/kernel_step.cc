#include "kernels/family/kernel_step.h"

namespace warptune::kernels {
namespace {

v1::Address workspace_address(v1::Address::Workspace workspace, int64_t offset) {
  v1::Address address;
  address.set_workspace(workspace);
  address.set_byte_offset(offset);
  return address;
}

void set_line(v1::Dim3& dimensions, int64_t length) {
  dimensions.set_x(static_cast<uint32_t>(length));
  dimensions.set_y(1);
  dimensions.set_z(1);
}

}  // namespace

void KernelStepBase::set_geometry(int64_t blocks, int64_t threads) {
  set_line(*step_.mutable_grid(), blocks);
  set_line(*step_.mutable_block(), threads);
}

void KernelStepBase::finish(const std::string& entry, jit::Source source, Plan& plan) {
  v1::KernelStep& added = *plan.launch.add_steps()->mutable_kernel() = step_;
  added.set_entry(entry);
  added.set_cubin(jit::key_of(source));
  added.set_arguments(block_, size_);
  added.add_parameter_offsets(0);
  plan.sources.push_back(std::move(source));
}

v1::Patch& KernelStepBase::patch_at(const void* field) {
  v1::Patch& patch = *step_.add_patches();
  patch.set_offset(offset_of(field));
  return patch;
}

v1::Address reserve_scratch(Plan& plan, int64_t bytes) {
  const int64_t offset = plan.launch.scratch_bytes();
  plan.launch.set_scratch_bytes(offset + round_up(bytes, kWorkspaceAlignment));
  return workspace_address(v1::Address::WORKSPACE_SCRATCH, offset);
}

v1::Address reserve_counters(Plan& plan, int64_t bytes) {
  const int64_t offset = plan.launch.counter_bytes();
  plan.launch.set_counter_bytes(offset + round_up(bytes, kWorkspaceAlignment));
  return workspace_address(v1::Address::WORKSPACE_COUNTERS, offset);
}

std::vector<Range> ranges_of(int64_t whole, int64_t part) {
  std::vector<Range> ranges;
  for (int64_t first = 0; first < whole; first += part) ranges.push_back({first, std::min(part, whole - first)});
  return ranges;
}

}  // namespace warptune::kernels
