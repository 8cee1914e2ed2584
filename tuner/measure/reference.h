// What a problem's output must be, for given inputs.
#pragma once

#include <vector>

#include "tuner/measure/meaning.h"
#include "tuner/measure/tensor_set.h"

namespace warptune::tuner {

class Reference {
 public:
  /// The most device memory that it takes with `patterns` sets of bounds.
  static int64_t bytes_for(const v1::Problem& problem, int patterns);

  Reference(Workshop& workshop, const v1::Problem& problem);

  /// The bounds of each checked element, from inputs that no launch has touched.
  [[nodiscard]] DeviceBuffer bounds_for(const TensorSet& set) const;

  /// Queues the comparison of the set's output, which counts into a verdict on the device.
  void compare(const TensorSet& set, const DeviceBuffer& bounds, reference::Verdict* verdict) const;

  /// All of them, unless the problem is very large.
  [[nodiscard]] int64_t checked_elements() const { return checked_elements_; }

 private:
  Workshop& workshop_;
  const v1::Problem& problem_;
  Meaning meaning_;
  reference::Coverage coverage_;
  int64_t blocks_;
  int64_t checked_elements_ = 0;
  DeviceBuffer corners_;
};

}  // namespace warptune::tuner
