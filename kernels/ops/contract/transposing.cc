// Contractions whose awkward tensors pass through the workspace, in the order in which the main loop walks them.
#include <algorithm>

#include "core/problem/contract/contract.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "kernels/family/slices.h"
#include "kernels/ops/contract/groups.h"
#include "kernels/ops/elementwise/copy.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

/// Stores along fewer contiguous bytes than this waste most of each sector.
constexpr int64_t kShortestStoredRun = 32;

bool stores_well(const v1::Problem& problem) {
  const Groups groups(problem);
  const Modes columns = seen_by(groups.columns, kOutputTensor);
  if (columns.empty()) return true;
  const int64_t bytes = columns[0].extent * dtype_bytes(output_of(problem).dtype());
  return columns[0].strides[0] == 1 && (bytes >= kShortestStoredRun || columns.size() == 1);
}

/// The contraction with some of its tensors in the workspace.
class Transposed {
 public:
  Transposed(const v1::Problem& whole, ReadsWell reads_well) : whole_(whole), part_{whole} {
    for (int index = 0; index < whole.tensors_size(); ++index) part_.places.push_back({index});
    if (is_empty(whole) || flops_of(whole) == 0) return;
    const Groups groups(whole);
    const bool has_deep_batch = !ModeProduct(whole, false).fits;
    if (has_deep_batch || !stores_well(whole)) try_moving(kOutputTensor, groups.columns, groups.rows, groups.batch);
    // An operand's order may depend on the output's, and on the other operand's.
    for (const size_t operand : {groups.left, groups.right}) {
      const Groups now(part_.problem);
      if (has_deep_batch || !reads_well(part_.problem, operand))
        try_moving(operand, now.depth, now.own_of(operand), now.batch);
    }
  }

  [[nodiscard]] const Subproblem& part() const { return part_; }

  /// Adds the step between a tensor and its copy, if it has one.
  void add_copy(size_t tensor, const v1::Address& scratch, const v1::Device& device, Plan& plan) const {
    if (part_.places[tensor].tensor) return;
    const int index = static_cast<int>(tensor);
    const std::string letters = letters_of(whole_.contract()).at(tensor);
    const PlacedTensor copy{part_.problem.tensors(index), part_.places[tensor]};
    PlacedTensor stored{whole_.tensors(index), {index}};
    // The copy holds only the diagonal of a repeated letter, along its first axis.
    for (int axis = 0; axis < stored.layout.shape_size(); ++axis) {
      const int64_t stride = stride_of_letter(whole_.tensors(index), letters, letters[axis]);
      stored.layout.set_strides(axis, copy.layout.strides(axis) == 0 ? 0 : stride);
    }
    const bool is_output = tensor == kOutputTensor;
    add_copy_step(is_output ? copy : stored, is_output ? stored : copy, scratch, device, plan);
  }

 private:
  static int64_t stride_of_letter(const v1::Tensor& tensor, const std::string& letters, char letter) {
    int64_t stride = 0;
    for (int axis = 0; axis < tensor.shape_size(); ++axis) stride += letters[axis] == letter ? tensor.strides(axis) : 0;
    return stride;
  }

  /// Lays the tensor out densely, with rows of `inner` that start on 16 bytes. What it broadcasts stays broadcast.
  void try_moving(size_t tensor, const Modes& inner, const Modes& middle, const Modes& outer) {
    const std::string letters = letters_of(whole_.contract()).at(tensor);
    v1::Tensor copy = whole_.tensors(static_cast<int>(tensor));
    const int64_t bytes = dtype_bytes(copy.dtype());
    std::vector<int64_t> strides(letters.size());
    int64_t size = 1;
    for (const Modes* group : {&inner, &middle, &outer}) {
      for (const Mode& mode : *group) {
        for (const char letter : mode.strides[tensor] == 0 ? "" : mode.letters) {
          strides[letters.find(letter)] = std::exchange(size, size * extent_of(whole_.contract(), letter));
        }
      }
      size = round_up(size, 16 / bytes);
    }
    const int64_t needed = round_up(size * bytes, kWorkspaceAlignment);
    if (needed > part_.problem.workspace_bytes()) return;

    copy.set_offset(0);
    copy.mutable_strides()->Assign(strides.begin(), strides.end());
    *part_.problem.mutable_tensors(static_cast<int>(tensor)) = copy;
    part_.places[tensor] = {std::nullopt, part_.intermediate_bytes};
    part_.intermediate_bytes += needed;
    part_.problem.set_workspace_bytes(part_.problem.workspace_bytes() - needed);
  }

  const v1::Problem& whole_;
  Subproblem part_;
};

}  // namespace

OwnFamily with_transposing(std::string_view name, const OwnFamily& in_place, ReadsWell reads_well) {
  OwnFamily family = family_with_copies(name, in_place, "no tensor needs a copy that fits in the workspace");
  family.facts = [=](const v1::Problem& problem, const v1::Device& device) {
    const Transposed transposed(problem, reads_well);
    Values facts = in_place.facts(transposed.part().problem, device);
    facts["copied_bytes"] = transposed.part().intermediate_bytes;
    return facts;
  };
  family.build = [=](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
    const Transposed transposed(problem, reads_well);
    const v1::Address scratch = reserve_scratch(plan, transposed.part().intermediate_bytes);
    transposed.add_copy(0, scratch, device, plan);
    transposed.add_copy(1, scratch, device, plan);
    build_subproblem(in_place, transposed.part(), scratch, device, point.config(), plan);
    transposed.add_copy(kOutputTensor, scratch, device, plan);
  };
  return family;
}

}  // namespace warptune::kernels
