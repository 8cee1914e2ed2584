#pragma once

#include <cstdint>

#include "warptune/v1/problem.pb.h"

namespace warptune::launch {

enum class Overlap {
  kNone,
  kSome,
  kUndecided,  ///< The search was too long. It is short for slices of one array.
};

/// Whether two tensors have a byte in common, when `b` starts `distance` bytes after `a`. Neither is empty.
Overlap overlap_of(const v1::Tensor& a, const v1::Tensor& b, int64_t distance);

}  // namespace warptune::launch
