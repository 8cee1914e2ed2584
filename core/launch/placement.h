// Where a launch's tensors and workspace may lie, and on which GPU they do.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "core/launch/driver.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::launch {

/// Every check throws kInvalidArgument. `tensors` has the first element of each of the launch's. Thread-safe.
class Placement {
 public:
  /// `launch` must outlive it.
  explicit Placement(const v1::Launch& launch);

  /// Refuses a null pointer, another alignment than the signature's, and a written tensor that may share a byte with
  /// another tensor. It needs no driver.
  void check_tensors(std::span<void* const> tensors) const;

  /// Refuses a caller's workspace that is too small, is not aligned or lies within a tensor's span.
  void check_workspace(const void* workspace, size_t bytes, std::span<void* const> tensors) const;

  /// The ordinal of the one GPU that holds them all.
  [[nodiscard]] int common_gpu(std::span<void* const> tensors, CUstream stream) const;

 private:
  struct Span {
    uintptr_t bytes;
    uintptr_t misalignment;
  };

  /// Two tensors that must have no byte in common.
  struct Pair {
    Pair(int written, int other) : written(written), other(other) {}

    int written, other;
    /// The last distance at which their spans met and they proved to be apart. No two tensors are apart at 0.
    mutable std::atomic<int64_t> proven_distance = 0;
  };

  void check_alignment(int index, uintptr_t at) const;
  void check_apart(const Pair& pair, std::span<void* const> tensors) const;

  const v1::Launch& launch_;
  std::vector<Span> spans_;
  std::deque<Pair> pairs_;
  int output_ = 0;
  int inplace_ = -1;
};

}  // namespace warptune::launch
