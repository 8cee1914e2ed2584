// out[i,j,...] = expr. The last axes make the columns, until those fill a block of the check.
#include "tuner/check/device/arguments.h"
#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

LoopNest elementwise_loop_nest(const v1::Problem& problem) {
  const auto& shape = problem.elementwise().shape();
  const std::string_view indices = std::string_view("ijklmnop").substr(0, shape.size());
  LoopNest nest{.output = element("out", indices)};
  for (int axis = shape.size() - 1; axis >= 0; --axis)
    (trip_count(nest.columns) < reference::kBlock ? nest.columns : nest.rows).push_back({indices[axis], shape[axis]});
  return nest;
}

}  // namespace warptune::tuner
