// Passes data from one process's GPU memory to another's on the same host, by CUDA's IPC.
#pragma once

#include <cstddef>

#include "core/launch/driver.h"
#include "warptune/v1/kernel.pb.h"

namespace warptune::launch {

/// A copy of some GPU memory that other processes can read. The original may come from an allocator that IPC does not
/// support.
class SharedCopy {
 public:
  /// Copies in the order of `stream`, and waits for that.
  SharedCopy(const void* address, size_t bytes, CUstream stream);
  ~SharedCopy();
  SharedCopy(const SharedCopy&) = delete;
  SharedCopy& operator=(const SharedCopy&) = delete;

  [[nodiscard]] const v1::Kernel::Data::Shared& description() const { return description_; }

 private:
  CUdeviceptr memory_ = 0;
  v1::Kernel::Data::Shared description_;
};

/// Copies another process's SharedCopy to `to`, in the current context, and waits for that.
/// Throws kFailedPrecondition if this process cannot reach it.
void read_shared_copy(const v1::Kernel::Data::Shared& shared, void* to, CUstream stream);

}  // namespace warptune::launch
