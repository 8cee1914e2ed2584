#pragma once

#include <cstdint>

#include "warptune/v1/problem.pb.h"

namespace warptune::launch {

/// Whether two tensors have a byte in common, when `b` starts `distance` bytes after `a`. Neither is empty. The search
/// is short for slices of one array; for strides that make it long, it gives up and says no.
bool share_a_byte(const v1::Tensor& a, const v1::Tensor& b, int64_t distance);

}  // namespace warptune::launch
