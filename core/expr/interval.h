// Bounds on integer sub-expressions, which let device code use 32-bit arithmetic where it is exact.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "core/expr/functions.h"

namespace warptune::expr {

struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  template <class T>
  static constexpr Interval of() {
    return {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
  }

  [[nodiscard]] bool fits_int() const { return low >= of<int32_t>().low && high <= of<int32_t>().high; }

  bool operator==(const Interval&) const = default;
};

/// Returns an interval that holds every value that an integer operation gives for arguments in these intervals. It is
/// the whole of int64_t if the operation may overflow. A power's exponent must be a single value.
Interval bound(Op op, std::span<const Interval> arguments);

}  // namespace warptune::expr
