#include "core/launch/overlap.h"

#include <algorithm>
#include <functional>
#include <map>

#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::launch {
namespace {

/// A few milliseconds.
constexpr int kMostTries = 1 << 20;

/// For each step in bytes, the longest first, how often it can be taken.
using Steps = std::map<int64_t, int64_t, std::greater<>>;

/// Whether some of the steps from `step` on add up to `target`. `reach` is what all of them add up to.
Overlap search_steps(int64_t target, Steps::const_iterator step, int64_t reach, int& tries_left) {
  if (target < 0 || target > reach) return Overlap::kNone;
  if (target == 0) return Overlap::kSome;
  const auto [bytes, most] = *step;
  reach -= bytes * most;
  for (int64_t count = std::min(most, target / bytes); count >= 0 && target - count * bytes <= reach; --count) {
    if (--tries_left < 0) return Overlap::kUndecided;
    const Overlap found = search_steps(target - count * bytes, std::next(step), reach, tries_left);
    if (found != Overlap::kNone) return found;
  }
  return Overlap::kNone;
}

}  // namespace

// Steps forwards from a's first byte and backwards from b's last meet if they add up to the distance between those.
Overlap overlap_of(const v1::Tensor& a, const v1::Tensor& b, int64_t distance) {
  Steps steps;
  for (const v1::Tensor* tensor : {&a, &b}) {
    const int64_t element = dtype_bytes(tensor->dtype());
    steps[1] += element - 1;
    for (int axis = 0; axis < tensor->shape_size(); ++axis) {
      if (tensor->shape(axis) > 1) steps[tensor->strides(axis) * element] += tensor->shape(axis) - 1;
    }
  }
  steps.erase(0);
  int tries_left = kMostTries;
  return search_steps(distance + span_bytes(b) - 1, steps.begin(), span_bytes(a) + span_bytes(b) - 2, tries_left);
}

}  // namespace warptune::launch
