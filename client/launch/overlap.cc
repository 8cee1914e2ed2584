#include "client/launch/overlap.h"

#include <algorithm>
#include <functional>
#include <map>

#include "kernels/problem/dtype.h"
#include "kernels/problem/problem.h"

namespace warptune::launch {
namespace {

/// For each step in bytes, the longest first, how often it can be taken.
using Steps = std::map<int64_t, int64_t, std::greater<>>;

/// `reach` is what all the steps from `step` on add up to.
bool can_add_up_to(int64_t target, Steps::const_iterator step, int64_t reach, int& tries_left) {
  if (target < 0 || target > reach) return false;
  if (target == 0) return true;
  const auto [bytes, most] = *step;
  reach -= bytes * most;
  for (int64_t count = std::min(most, target / bytes); count >= 0 && target - count * bytes <= reach; --count) {
    if (--tries_left < 0) return false;
    if (can_add_up_to(target - count * bytes, std::next(step), reach, tries_left)) return true;
  }
  return false;
}

}  // namespace

// Steps forwards from a's first byte and backwards from b's last meet if they add up to the distance between those.
bool share_a_byte(const v1::Tensor& a, const v1::Tensor& b, int64_t distance) {
  Steps steps;
  for (const v1::Tensor* tensor : {&a, &b}) {
    const int64_t element = dtype_bytes(tensor->dtype());
    steps[1] += element - 1;
    for (int axis = 0; axis < tensor->shape_size(); ++axis) {
      if (tensor->shape(axis) > 1) steps[tensor->strides(axis) * element] += tensor->shape(axis) - 1;
    }
  }
  steps.erase(0);
  int tries_left = 1000;
  return can_add_up_to(distance + span_bytes(b) - 1, steps.begin(), span_bytes(a) + span_bytes(b) - 2, tries_left);
}

}  // namespace warptune::launch
