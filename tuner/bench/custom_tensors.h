// One copy of a custom problem's tensors on the GPU, each between margins.
#pragma once

#include <span>
#include <vector>

#include "tuner/bench/gpu_context.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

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

}  // namespace warptune::tuner
