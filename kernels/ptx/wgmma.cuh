// Ordering and descriptors for wgmma. The instruction lists its registers, so wgmma_text.cc writes it for each width.
#pragma once

#include "kernels/ptx/elements.cuh"

namespace warptune::gpu {

inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kPending>
void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving uses of these registers across the wait before it.
template <class T, int kCount>
void pin(T (&registers)[kCount]) {
#pragma unroll
  for (T& value : registers) {
    if constexpr (kSame<T, f32>) {
      asm volatile("" : "+f"(value)::"memory");
    } else {
      asm volatile("" : "+r"(value)::"memory");
    }
  }
}

/// A matrix in shared memory, as wgmma takes it: slabs of 128-byte rows with the 128-byte swizzle.
class MatrixDescriptor {
 public:
  /// `slab_bytes` matters only where M or N is contiguous.
  MatrixDescriptor(u32 address, u32 slab_bytes) : low_((address & 0x3FFFF) >> 4 | (slab_bytes >> 4) << 16) {}

  /// The descriptor of the matrix that starts `bytes` further on.
  u64 at(u32 bytes, u32 between_eight_rows = 1024) const {
    return kSwizzle128 | u64{between_eight_rows >> 4} << 32 | (low_ + (bytes >> 4));
  }

 private:
  static constexpr u64 kSwizzle128 = u64{1} << 62;
  u32 low_;
};

}  // namespace warptune::gpu
