// One warp's 16x8 tensor-core products. d[r] is row lane/4 + 8*(r/2), column 2*(lane%4) + r%2.
#pragma once

#include "kernels/ptx/elements.cuh"

namespace warptune::gpu {

#define WARPTUNE_MMA(shape_and_types, sum)                                                                  \
  asm volatile("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])                                                 \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

/// 32 bytes of K. With T = f32, the registers hold tf32.
template <class T, class Acc>
void mma(Acc* d, const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (kSame<T, f16>) WARPTUNE_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (kSame<T, bf16>) WARPTUNE_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  if constexpr (kSame<T, f32>) WARPTUNE_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  if constexpr (kSame<T, i8>) WARPTUNE_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

#undef WARPTUNE_MMA

/// 8 values of K, in f16 or bf16.
template <class T>
void mma_half_depth(f32* d, u32 a0, u32 a1, u32 b) {
#define WARPTUNE_MMA(types)                                                                                      \
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32." types ".f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                                  \
               : "r"(a0), "r"(a1), "r"(b))
  if constexpr (kSame<T, f16>) WARPTUNE_MMA("f16.f16");
  if constexpr (kSame<T, bf16>) WARPTUNE_MMA("bf16.bf16");
#undef WARPTUNE_MMA
}

/// 8 values of K. a[r] is row lane/4 + 8*(r%2) at k = lane%4 + 4*(r/2), and b[r] is at k = lane%4 + 4*r.
inline void mma_f64(f64* d, const f64 (&a)[4], const f64 (&b)[2]) {
#if WARPTUNE_ARCHITECTURE >= 90
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
               : "+d"(d[0]), "+d"(d[1]), "+d"(d[2]), "+d"(d[3])
               : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#else
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+d"(d[r % 2 * 2]), "+d"(d[r % 2 * 2 + 1])
                 : "d"(a[r]), "d"(b[r / 2]));
  }
#endif
}

inline u32 round_to_tf32(u32 bits) {
  u32 rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  return rounded;
}

}  // namespace warptune::gpu
