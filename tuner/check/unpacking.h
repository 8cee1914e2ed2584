// Gives the reference the plain matrices that a packed GEMM multiplies.
#pragma once

#include "tuner/bench/gpu_context.h"
#include "tuner/check/device/arguments.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

reference::Packing reference_packing_of(const v1::Packing& packing);

/// The type that packed weights are rounded to before they are multiplied.
reference::Type weights_rounding_of(const v1::Problem& problem);

/// A factor of a product, and the memory that holds it unless that is the problem's own.
struct Factor {
  reference::Matrices matrices;
  DeviceBuffer memory;
};

/// What the two factors take at most, besides the problem's tensors.
int64_t unpacked_bytes(const v1::Problem& problem);

// Each takes the view of its operand, queues any work, and returns that view if the problem does not change it.

Factor left_factor(GpuContext& gpu, const v1::Problem& problem, const reference::Matrices& stored);
Factor right_factor(GpuContext& gpu, const v1::Problem& problem, const reference::Matrices& stored);

}  // namespace warptune::tuner
