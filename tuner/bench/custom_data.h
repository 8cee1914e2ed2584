// Puts the data that a spec describes on the GPU.
#pragma once

#include <optional>

#include "kernels/jit/cubin_cache.h"
#include "tuner/bench/gpu_context.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

/// Selects other random data than a spec's usual.
struct Reseed {
  uint64_t seed = 0;
  int scale_log2 = 0;  ///< It scales the floats that have no range, as far as their type has room.
};

/// Whether a buffer starts with data, and not with poison.
bool starts_with_data(const v1::Kernel::Buffer& buffer);
/// Whether that data is random, so that another seed gives other data.
bool is_random(const v1::Kernel::Buffer& buffer);
/// Whether it is random floats for which the spec states no range.
bool has_any_scale(const v1::Kernel::Buffer& buffer);

/// Writes `data` as the elements of a tensor. Throws kInvalidArgument for data of another size.
void load_data(const GpuContext& gpu, const v1::Problem& problem, int tensor, const v1::Kernel::Data& data,
               const jit::Artifacts& artifacts, char* to);

/// Writes other elements for a tensor whose buffer is_random().
void regenerate_data(GpuContext& gpu, const v1::Problem& problem, int tensor, const Reseed& reseed, char* to);

/// Does the same for only a few of its elements.
void regenerate_few_elements(const GpuContext& gpu, const v1::Problem& problem, int tensor, uint64_t seed, char* to);

/// The problem with other values for the scalars that a caller gives at launch, if it has any that its references
/// follow. A value keeps its sign and shrinks, so that a probability or a count stays valid, and 0 becomes a fraction.
std::optional<v1::Problem> with_other_scalars(const v1::Problem& problem);

}  // namespace warptune::tuner
