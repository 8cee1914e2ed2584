// The reference of a mixture of experts. It sorts the routes on the host, and follows intervals through both products.
#pragma once

#include <span>
#include <vector>

#include "tuner/bench/gpu_context.h"
#include "tuner/check/device/arguments.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

struct SortedRoutes {
  /// `routes` has `top` entries for each token. Only those that name an expert, of `is_wanted` tokens, get a row.
  SortedRoutes(std::span<const int64_t> routes, int64_t top, int64_t experts, const std::vector<bool>& is_wanted);

  std::vector<int32_t> ends, token_of_row;
  std::vector<int32_t> row_of_entry;  ///< -1 for one that has none.
};

/// The device memory that mixture_bounds() takes for so many tokens, besides its result.
int64_t mixture_bytes(const v1::Problem& problem, int64_t tokens);

/// The bounds of the output's elements in `coverage`, whose blocks start at `corners`.
DeviceBuffer mixture_bounds(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors,
                            const reference::Coverage& coverage, std::span<const reference::MatrixIndex> corners);

}  // namespace warptune::tuner
