// Neighbouring elements that move between registers and global memory in the widest accesses.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

/// It stays in whole words, so that nothing waits for a load before the first use. In memory it is aligned to its size,
/// or to 16 bytes. With kStreams, the caches drop its lines first.
template <class T, int kCount>
class Pack {
 public:
  T operator[](int e) const {
    if constexpr (sizeof(T) == 1) return __builtin_bit_cast(T, static_cast<u8>(words_[e / 4] >> e % 4 * 8));
    if constexpr (sizeof(T) == 2) return __builtin_bit_cast(T, static_cast<u16>(words_[e / 2] >> e % 2 * 16));
    if constexpr (sizeof(T) >= 4) {
      Wide wide;
#pragma unroll
      for (int w = 0; w < kWideWords; ++w) wide.words[w] = words_[e * kWideWords + w];
      return __builtin_bit_cast(T, wide);
    }
  }

  /// Call it at most once for each element.
  void set(int e, T value) {
    if constexpr (sizeof(T) == 1) words_[e / 4] |= u32{__builtin_bit_cast(u8, value)} << e % 4 * 8;
    if constexpr (sizeof(T) == 2) words_[e / 2] |= u32{__builtin_bit_cast(u16, value)} << e % 2 * 16;
    if constexpr (sizeof(T) >= 4) {
#pragma unroll
      for (int w = 0; w < kWideWords; ++w) words_[e * kWideWords + w] = __builtin_bit_cast(Wide, value).words[w];
    }
  }

  template <bool kStreams>
  void load(const void* from) {
    if constexpr (kBytes == 1) words_[0] = *static_cast<const u8*>(from);
    if constexpr (kBytes == 2) words_[0] = *static_cast<const u16*>(from);
    if constexpr (kBytes == 4) words_[0] = *static_cast<const u32*>(from);
    if constexpr (kBytes == 8) {
      const uint2 v = *static_cast<const uint2*>(from);
      words_[0] = v.x, words_[1] = v.y;
    }
#pragma unroll
    for (int n = 0; n < kBytes / 16; ++n) {
      const uint4* at = static_cast<const uint4*>(from) + n;
      uint4 v;
      if constexpr (kStreams) {
        asm volatile("ld.global.cs.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(at));
      } else {
        v = *at;
      }
      words_[4 * n] = v.x, words_[4 * n + 1] = v.y, words_[4 * n + 2] = v.z, words_[4 * n + 3] = v.w;
    }
  }

  template <bool kStreams>
  void store(void* to) const {
    if constexpr (kBytes == 2) *static_cast<u16*>(to) = words_[0];
    if constexpr (kBytes == 4) *static_cast<u32*>(to) = words_[0];
    if constexpr (kBytes == 8) *static_cast<uint2*>(to) = {words_[0], words_[1]};
#pragma unroll
    for (int n = 0; n < kBytes / 16; ++n) {
      uint4* at = static_cast<uint4*>(to) + n;
      const uint4 v{words_[4 * n], words_[4 * n + 1], words_[4 * n + 2], words_[4 * n + 3]};
      if constexpr (kStreams) {
        asm volatile("st.global.cs.v4.u32 [%4], {%0,%1,%2,%3};" ::"r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "l"(at));
      } else {
        *at = v;
      }
    }
  }

 private:
  static constexpr int kBytes = kCount * sizeof(T), kWideWords = (sizeof(T) + 3) / 4;
  struct Wide {
    u32 words[kWideWords];
  };

  u32 words_[(kBytes + 3) / 4] = {};
};

}  // namespace warptune::gpu
