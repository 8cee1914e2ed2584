// The groups and the routes that a problem with experts is timed and checked on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tuner/bench/gpu_context.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

/// Seed 0 gives the uneven routes that a problem is tuned on. All others are hostile: they leave experts empty, give
/// one expert every token, name an expert twice, and name experts that do not exist.
struct ExpertData {
  /// Of a `grouped` or `moe` problem.
  ExpertData(const v1::Problem& problem, uint64_t seed);

  std::vector<int64_t> indices;  ///< The elements of `ends`, or of `routes` row by row.
  std::vector<int64_t> sizes;    ///< Those of the experts' groups.
};

/// A mixture's sums of so many terms stay near 1 if each term is scaled by this power of two.
int terms_log2(int64_t inputs);

/// Copy the elements of an i32 or i64 tensor, row by row. Writing also poisons the gaps between them.
void upload_indices(GpuContext& gpu, const v1::Tensor& tensor, void* data, std::span<const int64_t> values);
std::vector<int64_t> download_indices(GpuContext& gpu, const v1::Tensor& tensor, const void* data);
/// The sizes of the groups that a `grouped` problem's `ends` describe.
std::vector<int64_t> download_group_sizes(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors);

/// Writes the ends or the routes, and NaN over all that no launch may read: the unused experts' weights, or the terms
/// after the last group.
void fill_experts(GpuContext& gpu, const v1::Problem& problem, std::span<void* const> tensors, uint64_t seed);

}  // namespace warptune::tuner
