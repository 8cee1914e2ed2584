// A custom problem's tensors on the GPU: the data that every launch starts from, and copies to launch on.
#pragma once

#include <span>
#include <vector>

#include "kernels/jit/cubin_cache.h"
#include "tuner/measure/workshop.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

class CustomTensors {
 public:
  /// On each side of each tensor.
  static constexpr int64_t kMarginBytes = 64 << 10;
  static constexpr unsigned char kPoison = 0xFF;

  /// Of one copy.
  static int64_t bytes_for(const v1::Problem& problem);

  /// `problem` must outlive it.
  CustomTensors(Workshop& workshop, const v1::Problem& problem, const jit::Artifacts& artifacts, int64_t copies);

  /// Writes data of a tensor's size. Throws kInvalidArgument for an artifact of another size.
  void load(int tensor, const v1::Kernel::Data& data, char* to) const;

  [[nodiscard]] int64_t copies() const { return copies_.bytes() / original_.bytes(); }
  [[nodiscard]] char* at(int64_t copy, int tensor) const {
    return copies_.data() + copy * original_.bytes() + offsets_[tensor];
  }
  [[nodiscard]] std::vector<void*> all_at(int64_t copy) const;
  [[nodiscard]] char* original_at(int tensor) const { return original_.data() + offsets_[tensor]; }
  [[nodiscard]] const DeviceBuffer& original() const { return original_; }

  /// Margins included.
  void restore(int64_t copy) const;
  void restore(int64_t copy, int tensor) const;

 private:
  Workshop& workshop_;
  const v1::Problem& problem_;
  const jit::Artifacts& artifacts_;
  std::vector<int64_t> offsets_;
  DeviceBuffer original_;
  DeviceBuffer copies_;
};

}  // namespace warptune::tuner
