// Loads of a panel straight from global memory.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

struct GlobalMemory {
  const u8* base;

  template <class V>
  V read(u32 offset) const {
    if constexpr (sizeof(V) == 16) {
      uint4 words;  // The codes are read once, so they leave the L1 cache to the activations.
      asm volatile("ld.global.L1::no_allocate.v4.u32 {%0,%1,%2,%3}, [%4];"
                   : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                   : "l"(base + offset));
      return words;
    } else {
      return *reinterpret_cast<const V*>(base + offset);
    }
  }
};

}  // namespace warptune::gpu
