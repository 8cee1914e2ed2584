#include "kernels/family/family.h"

#include "core/problem/problem.h"

namespace warptune::kernels {

Plan plan_with_signature(const v1::Problem& problem) {
  Plan plan;
  plan.launch.set_level(1);
  *plan.launch.mutable_tensors() = problem.tensors();
  *plan.launch.mutable_scalars() = problem.scalars();
  plan.launch.set_output(output_of(problem).name());
  plan.launch.set_inplace(problem.inplace());
  return plan;
}

}  // namespace warptune::kernels
