// Loads and stores that C++ cannot spell. Shared memory is addressed by 32-bit offsets.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

/// The block's dynamic shared memory. The 128-byte swizzle repeats every 1024 bytes.
inline u32 shared_base() {
  extern __shared__ __align__(1024) u8 dynamic_shared[];
  return static_cast<u32>(__cvta_generic_to_shared(dynamic_shared));
}

/// A constant `offset` becomes part of the instruction, which it cannot as a term of the address.
template <class T>
T& shared_at(u32 address, int offset = 0) {
  return *reinterpret_cast<T*>(static_cast<u8*>(__cvta_shared_to_generic(address)) + offset);
}

/// Four 8x8 blocks of 16-bit elements. Lanes 8b to 8b+7 give the addresses of block b's rows.
template <bool kTransposed>
void load_matrices(u32 (&r)[4], u32 address) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(address));
  }
}

template <bool kTransposed>
void store_matrices(u32 address, u32 r0, u32 r1, u32 r2, u32 r3) {
  if constexpr (kTransposed) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address), "r"(r0), "r"(r1),
                 "r"(r2), "r"(r3)
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(address), "r"(r0), "r"(r1),
                 "r"(r2), "r"(r3)
                 : "memory");
  }
}

template <bool kTransposed>
void store_matrices(u32 address, u32 r0, u32 r1) {
  if constexpr (kTransposed) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1,%2};" ::"r"(address), "r"(r0), "r"(r1)
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1,%2};" ::"r"(address), "r"(r0), "r"(r1) : "memory");
  }
}

/// Starts to copy kBytes to shared memory. Unless they are `valid`, it reads nothing and writes zeros.
template <int kBytes>
void copy_async(u32 to, const void* from, bool valid) {
  if constexpr (kBytes == 16) {
    asm volatile(
        "{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, p; }" ::"r"(to),
        "l"(from), "r"(u32{valid}));
  } else {
    asm volatile("{ .reg .pred p; setp.eq.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], %3, p; }" ::"r"(to),
                 "l"(from), "r"(u32{valid}), "n"(kBytes));
  }
}

inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kPending>
void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// 16 bytes that pass between blocks through L2.
template <class T>
struct alignas(16) Chunk {
  static constexpr int kCount = 16 / sizeof(T);
  T values[kCount];

  static Chunk load(const Chunk* from) {
    uint4 v;
    asm volatile("ld.global.cg.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "l"(from));
    return __builtin_bit_cast(Chunk, v);
  }

  void store(Chunk* to) const {
    const auto v = __builtin_bit_cast(uint4, *this);
    asm volatile("st.global.cg.v4.u32 [%4], {%0,%1,%2,%3};" ::"r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "l"(to));
  }
};

inline u32 load_acquire(const u32* counter) {
  u32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
  return value;
}

/// Returns the old count. The arrival that finds `last` wraps the counter to zero.
inline u32 count_arrival(u32* counter, u32 last) {
  u32 old;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(old) : "l"(counter), "r"(last) : "memory");
  return old;
}

/// Gives each of `count` calls a different number below `count`, and leaves the counter at zero. It orders no memory.
inline u32 take_number(u32* counter, u32 count) {
  u32 old;
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(old) : "l"(counter), "r"(count - 1) : "memory");
  return old;
}

#if WARPTUNE_ARCHITECTURE >= 90

/// Writes a word of shared memory in a block of the cluster, for threads that poll it there. It orders no other write.
inline void post_word(u32 address, u32 rank, u32 value) {
  asm volatile(
      "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1; st.relaxed.cluster.shared::cluster.u32 [remote], "
      "%2; }" ::"r"(address),
      "r"(rank), "r"(value)
      : "memory");
}

inline u32 posted_word(u32 address) {
  u32 value;
  asm volatile("ld.relaxed.cluster.shared::cta.u32 %0, [%1];" : "=r"(value) : "r"(address) : "memory");
  return value;
}

inline void fence_for_cluster() { asm volatile("fence.acq_rel.cluster;" ::: "memory"); }

#endif

/// Loads 2, 4 or 16 bytes into whole registers, or zeros unless they are `valid`.
template <class T>
void load_if(u32* to, const T* from, bool valid) {
#pragma unroll
  for (int n = 0; 4 * n < sizeof(T); ++n) to[n] = 0;
  if constexpr (sizeof(T) == 2) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.L2::128B.u16 %0, [%1]; }"
                 : "+r"(*to)
                 : "l"(from), "r"(u32{valid}));
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.L2::128B.u32 %0, [%1]; }"
                 : "+r"(*to)
                 : "l"(from), "r"(u32{valid}));
  } else {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4]; }"
                 : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3])
                 : "l"(from), "r"(u32{valid}));
  }
}

inline void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

}  // namespace warptune::gpu
