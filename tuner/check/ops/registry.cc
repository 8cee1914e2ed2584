// The operations that have a reference.
#include "core/base/fail.h"
#include "tuner/check/loop_nest.h"

// Declares and calls the function that describes one operation. A file of this folder defines it.
#define WARPTUNE_REFERENCE(operation, function) \
  case v1::Problem::operation:                  \
    LoopNest function(const v1::Problem&);      \
    return function(problem)

namespace warptune::tuner {

LoopNest loop_nest_of(const v1::Problem& problem) {
  switch (problem.operation_case()) {
    WARPTUNE_REFERENCE(kGemm, gemm_loop_nest);
    WARPTUNE_REFERENCE(kConv, conv_loop_nest);
    WARPTUNE_REFERENCE(kContract, contract_loop_nest);
    WARPTUNE_REFERENCE(kElementwise, elementwise_loop_nest);
    WARPTUNE_REFERENCE(kGrouped, grouped_loop_nest);
    WARPTUNE_REFERENCE(kMoe, moe_loop_nest);
    default:
      fail(Code::kUnimplemented, "'{}' has no reference; add one in tuner/check/ops/", problem.text());
  }
}

}  // namespace warptune::tuner
