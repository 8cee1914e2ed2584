// Contractions whose awkward tensors pass through the workspace, in the order in which the main loop walks them.
#include <fmt/core.h>

#include <algorithm>

#include "core/problem/contract/contract.h"
#include "core/problem/dtype.h"
#include "core/problem/layout.h"
#include "kernels/family/device_code.h"
#include "kernels/family/slices.h"
#include "kernels/ops/contract/groups.h"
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

  /// An elementwise problem between a tensor and its copy, if it has one.
  [[nodiscard]] std::optional<Subproblem> copy_of(size_t tensor) const {
    const int index = static_cast<int>(tensor);
    if (part_.places[tensor].tensor) return std::nullopt;
    const std::string letters = letters_of(whole_.contract()).at(tensor);
    const v1::Tensor &stored = whole_.tensors(index), &copy = part_.problem.tensors(index);
    std::vector<int64_t> shape = {1}, stored_strides = {0}, copy_strides = {0};
    for (int axis = 0; axis < stored.shape_size(); ++axis) {
      if (copy.strides(axis) == 0) continue;
      if (shape.front() == 1) shape.clear(), stored_strides.clear(), copy_strides.clear();
      shape.push_back(stored.shape(axis));
      copy_strides.push_back(copy.strides(axis));
      stored_strides.push_back(stride_of_letter(stored, letters, letters[axis]));
    }
    // An 8-bit float would lose its infinities on the way through f32.
    const v1::DataType type = dtype_bytes(stored.dtype()) == 1 ? v1::DATA_TYPE_I8 : stored.dtype();
    const bool is_output = tensor == kOutputTensor;
    Subproblem step{
        parse_problem(fmt::format(
            "elementwise shape={0} dtype={1} expr=x {2}.strides={3} {2}.offset={4} {5}.strides={6}",
            format_extents(shape), dtype_name(type), is_output ? "out" : "x", format_extents(stored_strides),
            stored.offset(), is_output ? "x" : "out", format_extents(copy_strides))),
        {part_.places[tensor], {index}}};
    if (is_output) std::swap(step.places[0], step.places[1]);
    return step;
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

void add_copy_step(const std::optional<Subproblem>& copy, const v1::Device& device, const v1::Address& scratch,
                   Plan& plan) {
  if (!copy) return;
  // The tiled family fits only a copy that transposes.
  const OwnFamily &rows = family_made_by<elementwise_family>(), &tiled = family_made_by<elementwise_tiled_family>();
  v1::Candidate best = candidate_at(rows, best_point(rows, rows.facts(copy->problem, device), {}));
  tiled.space.walk(tiled.facts(copy->problem, device), {}, Space::Reach::kPreferred, [&](const Point& point) {
    if (tiled.predict_us(point) < best.predicted_us()) best = candidate_at(tiled, point);
  });
  build_subproblem(best.family() == rows.name ? rows : tiled, *copy, scratch, device, best.config(), plan);
}

}  // namespace

OwnFamily with_transposing(std::string_view name, const OwnFamily& in_place, ReadsWell reads_well) {
  OwnFamily family = in_place;
  family.name = name;
  family.space.facts({"copied_bytes"})
      .require_first("copied_bytes > 0", "no tensor needs a copy that fits in the workspace");
  family.revision =
      revision_of_code(in_place.revision + elementwise_family().revision + elementwise_tiled_family().revision);
  family.facts = [=](const v1::Problem& problem, const v1::Device& device) {
    const Transposed transposed(problem, reads_well);
    Values facts = in_place.facts(transposed.part().problem, device);
    facts["copied_bytes"] = transposed.part().intermediate_bytes;
    return facts;
  };
  family.predict_us = [=](const Point& point) {
    return in_place.predict_us(point) + 2 + 2 * point.real("copied_bytes") / (900 * point.real("gb_per_s"));
  };
  family.build = [=](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
    const Transposed transposed(problem, reads_well);
    const v1::Address scratch = reserve_scratch(plan, transposed.part().intermediate_bytes);
    add_copy_step(transposed.copy_of(0), device, scratch, plan);
    add_copy_step(transposed.copy_of(1), device, scratch, plan);
    build_subproblem(in_place, transposed.part(), scratch, device, point.config(), plan);
    add_copy_step(transposed.copy_of(kOutputTensor), device, scratch, plan);
  };
  return family;
}

}  // namespace warptune::kernels
