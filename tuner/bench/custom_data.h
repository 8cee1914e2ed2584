// A custom problem's tensors on the GPU, and the data that its spec describes for them.
#pragma once

#include <span>
#include <vector>

#include "kernels/jit/cubin_cache.h"
#include "tuner/bench/gpu_context.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

/// One copy of the tensors.
class CustomTensors {
 public:
  /// Each tensor has such a margin on each side.
  static constexpr int64_t kMarginBytes = 64 << 10;
  static constexpr unsigned char kPoison = 0xFF;

  static int64_t bytes_for(const v1::Problem& problem);

  /// Lays the tensors out in `memory`, which it does not own.
  CustomTensors(const v1::Problem& problem, char* memory);

  [[nodiscard]] char* at(int tensor) const { return static_cast<char*>(tensors_[tensor]); }
  [[nodiscard]] std::span<void* const> all() const { return tensors_; }
  // These include the margins.
  [[nodiscard]] std::span<char> memory() const { return memory_; }
  [[nodiscard]] std::span<char> region(int tensor) const { return regions_[tensor]; }

 private:
  std::span<char> memory_;
  std::vector<std::span<char>> regions_;
  std::vector<void*> tensors_;
};

/// Selects other random data than a spec's usual.
struct Reseed {
  uint64_t seed = 0;
  int scale_log2 = 0;  ///< It scales the floats that have no range, as far as their type has room.
};

/// Whether a buffer starts with random data, so that another seed gives other data.
bool is_random(const v1::Kernel::Buffer& buffer);
/// Whether it is random floats for which the spec states no range.
bool has_any_scale(const v1::Problem& problem, int tensor);

/// Whether it is an input of given floats that an audit halves to get other data. That keeps their signs, order and
/// ties. A reference may hold for the given values alone, so this is only for kernels whose configurations vote.
bool can_halve(const v1::Problem& problem, int tensor);

/// Sets every byte of a tensor's elements, and leaves the gaps between them alone.
void set_elements(GpuContext& gpu, const v1::Tensor& tensor, char* at, unsigned char byte);

/// Copies a tensor's elements to an array with no gaps.
void gather_elements(GpuContext& gpu, const v1::Tensor& tensor, const char* from, char* to);

/// Writes `data` as the elements of a tensor. Throws kInvalidArgument for data of another size.
void load_data(GpuContext& gpu, const v1::Tensor& tensor, const v1::Kernel::Data& data, uint64_t seed,
               const jit::Artifacts& artifacts, char* to);

/// Writes other elements for a tensor whose buffer is_random().
void regenerate_data(GpuContext& gpu, const v1::Problem& problem, int tensor, const Reseed& reseed, char* to);

/// Halves the elements of a tensor whose buffer can_halve().
void halve_data(GpuContext& gpu, const v1::Tensor& tensor, char* at);

/// Like regenerate_data(), for only a few elements.
void regenerate_few_elements(const GpuContext& gpu, const v1::Problem& problem, int tensor, uint64_t seed, char* to);

}  // namespace warptune::tuner
