// The sums of a `grouped` problem, in f64.
#pragma once

#include <span>

#include "tuner/bench/gpu_context.h"
#include "tuner/check/device/arguments.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

/// A view of a whole tensor whose axes are the last of batch, row and column.
reference::Matrices matrices_of(const v1::Tensor& tensor, const void* data);

/// Which sums to take.
struct GroupedSums {
  int product = 0;  ///< 1 for `acc2`.
  int power = 0;    ///< With 1 or 2, it sums that power of the terms' magnitudes, and adds no bias.

  /// Queues the sums for `blocks` blocks of `coverage`, with `left` in place of the tensor a.
  [[nodiscard]] DeviceBuffer operator()(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors,
                                        const reference::Matrices& left, const reference::Coverage& coverage,
                                        int64_t blocks) const;
};

}  // namespace warptune::tuner
