#pragma once

#include <cstdint>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// The extent of y along a spatial axis of a valid convolution.
inline int64_t output_extent(const v1::Conv& conv, int axis) {
  const int64_t window = (conv.filter(axis) - 1) * conv.dilation(axis) + 1;
  return (conv.size(axis) + 2 * conv.pad(axis) - window) / conv.stride(axis) + 1;
}

/// How many filters w has.
inline int64_t filter_count(const v1::Conv& conv) { return conv.has_hidden() ? conv.hidden() : conv.k(); }

}  // namespace warptune
