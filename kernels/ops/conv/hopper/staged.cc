// A strided data gradient whose channels come first. Each phase of the stride would store every other element of a row,
// so the phases write a channels-last copy in the workspace, and one more step transposes that.
#include "core/problem/problem.h"
#include "kernels/family/slices.h"
#include "kernels/ops/conv/correlation.h"
#include "kernels/ops/elementwise/copy.h"
#include "kernels/ops/families.h"

namespace warptune::kernels {
namespace {

constexpr int64_t kMostLaunches = 256;

Values staged_facts(const OwnFamily& in_place, const v1::Problem& problem, const v1::Device& device) {
  const Slices slices(problem, before_transposing);
  const Subproblem part = before_transposing(slices.largest());
  Values facts = in_place.facts(part.problem, device);
  facts["work_percent"] *= slices.count();
  facts["copied_bytes"] = part.intermediate_bytes * slices.count();
  if (!slices.fit() || slices.count() * std::ssize(correlations_of(problem)) > kMostLaunches) facts["workspace"] = -1;
  return facts;
}

}  // namespace

OwnFamily hopper_conv_staged_family() {
  const OwnFamily in_place = hopper_conv_family();
  OwnFamily family =
      family_with_copies("hopper_conv_staged", in_place, "it is not a strided data gradient with its channels first");
  family.facts = [in_place, none = family.space.zero_facts()](const v1::Problem& problem, const v1::Device& device) {
    return stores_with_gaps(problem) && !problem.conv().has_gather() && !problem.conv().has_scatter()
               ? staged_facts(in_place, problem, device)
               : none;
  };
  family.build = [in_place](const v1::Problem& problem, const v1::Device& device, const Point& point, Plan& plan) {
    Slices(problem, before_transposing).build(plan, [&](const v1::Problem& slice, const v1::Address& copy) {
      const Subproblem part = before_transposing(slice);
      build_subproblem(in_place, part, copy, device, point.config(), plan);
      add_copy_step({output_of(part.problem), {}}, {output_of(slice), {find_operand(slice, OperandRole::kOutput)}},
                    copy, device, plan);
    });
  };
  return family;
}

}  // namespace warptune::kernels
