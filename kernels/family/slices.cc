#include "kernels/family/slices.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/problem/problem.h"
#include "kernels/family/kernel_step.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kMostSlices = 1024;
/// So that the kernels can count an intermediate's elements in 31 bits.
constexpr int64_t kLargestIntermediate = int64_t{1} << 30;
/// Long slices are cut at multiples of this, which fill whole tiles and keep their tensors aligned.
constexpr int64_t kSliceMultiple = 128;

/// Relocates the plan's kernel steps from `first` on, which were added in a subproblem's terms.
void relocate_steps(Plan& plan, int first, const Subproblem& part, const v1::Address& intermediate) {
  for (int step = first; step < plan.launch.steps_size(); ++step) {
    for (v1::Patch& patch : *plan.launch.mutable_steps(step)->mutable_kernel()->mutable_patches()) {
      if (patch.has_address()) relocate(*patch.mutable_address(), part, intermediate);
      if (patch.has_tensor_map()) relocate(*patch.mutable_tensor_map()->mutable_base(), part, intermediate);
    }
  }
}

}  // namespace

Slices::Slices(const v1::Problem& problem, Subproblem (*part_of)(const v1::Problem&))
    : problem_(problem), part_of_(part_of) {
  // The rest of the workspace is for the steps' own needs.
  const int64_t room = std::min(problem.workspace_bytes() / 4 * 3, kLargestIntermediate);
  if (problem.gemm().has_batch() && bytes_of(1) > room) axis_ = 1;
  length_ = extent_ = is_empty(problem) ? 0 : extents_of(problem)[axis_];
  bytes_ = bytes_of(length_);
  while (bytes_ > room && length_ > 1) {
    const int64_t parts = std::max(count() + 1, ceil_div(bytes_, std::max<int64_t>(room, 1)));
    const int64_t even = ceil_div(extent_, parts), rounded = round_up(even, kSliceMultiple);
    length_ = std::min(length_ - 1, even > 4 * kSliceMultiple && rounded < length_ ? rounded : even);
    bytes_ = bytes_of(length_);
  }
  fit_ = bytes_ <= room && count() <= kMostSlices;
}

int64_t Slices::bytes_of(int64_t length) const {
  return part_of_(slice_of(problem_, axis_, 0, length).problem).intermediate_bytes;
}

std::string Slices::remedy() const {
  const int64_t bytes = bytes_of(ceil_div(extent_, kMostSlices / 2));
  if (bytes > kLargestIntermediate)
    return "a slice of the intermediate would pass 1 GiB; make each product its own problem";
  return fmt::format("the workspace is too small for the intermediate; give workspace={}", ceil_div(bytes, 3) * 4);
}

int64_t Slices::count() const { return extent_ == 0 ? 1 : ceil_div(extent_, length_); }

v1::Problem Slices::largest() const { return slice_of(problem_, axis_, 0, length_).problem; }

void Slices::build(Plan& plan, const std::function<void(const v1::Problem&, const v1::Address&)>& add_steps) const {
  const v1::Address intermediate = reserve_scratch(plan, bytes_);
  build_in_turn(plan, ranges_of(extent_, length_), [&](const Range& range) {
    Subproblem slice = slice_of(problem_, axis_, range.first, range.count);
    // A shorter slice does not get the part of the intermediate that it leaves unused.
    const int64_t unused = bytes_ - part_of_(slice.problem).intermediate_bytes;
    slice.problem.set_workspace_bytes(problem_.workspace_bytes() - unused);
    const int first = plan.launch.steps_size();
    add_steps(slice.problem, intermediate);
    relocate_steps(plan, first, slice, {});
  });
}

void relocate(v1::Address& address, const Subproblem& part, const v1::Address& intermediate) {
  if (!address.has_tensor()) return;
  const Subproblem::Place& place = part.places.at(address.tensor());
  const int64_t offset = address.byte_offset() + place.byte_offset;
  address = place.tensor ? v1::Address() : intermediate;
  if (place.tensor) address.set_tensor(*place.tensor);
  address.set_byte_offset(address.byte_offset() + offset);
}

void build_subproblem(const OwnFamily& family, const Subproblem& part, const v1::Address& intermediate,
                      const v1::Device& device, std::string_view config, Plan& plan) {
  if (is_empty(part.problem)) return;
  const int first = plan.launch.steps_size();
  family.build(part.problem, device, closest_point(family, family.facts(part.problem, device), config), plan);
  relocate_steps(plan, first, part, intermediate);
}

}  // namespace warptune::kernels
