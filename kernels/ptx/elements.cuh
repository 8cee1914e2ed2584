// The element types, and the conversions between how they are stored and how they are computed with.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};
struct e4m3 {
  u8 bits;
};
struct e5m2 {
  u8 bits;
};
using f32 = float;
using f64 = double;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

/// std::conditional, which NVRTC lacks.
template <bool kFirst, class A, class B>
struct Conditional {
  using Type = B;
};
template <class A, class B>
struct Conditional<true, A, B> {
  using Type = A;
};

template <class T>
constexpr bool kIsInteger = kSame<T, i8> || kSame<T, i32> || kSame<T, i64>;

/// Two neighbours in memory. Narrow ones share a register.
template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T low, high;
  T operator[](int e) const { return e == 0 ? low : high; }
};
template <class T>
  requires(sizeof(T) == 2)
struct Pair<T> {
  u32 bits;
  T operator[](int e) const { return {static_cast<u16>(bits >> 16 * e)}; }
};
template <class T>
  requires(sizeof(T) == 1)
struct Pair<T> {
  u16 bits;
  T operator[](int e) const { return __builtin_bit_cast(T, static_cast<u8>(bits >> 8 * e)); }
};

/// Two 8-bit floats as two f16, which is exact.
inline u32 to_f16_pair(Pair<e5m2> pair) { return __byte_perm(pair.bits, 0, 0x1404); }
inline u32 to_f16_pair(Pair<e4m3> pair) {
  u32 result;
#if WARPTUNE_ARCHITECTURE >= 89
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(result) : "h"(pair.bits));
#else
  const u32 spread = __byte_perm(pair.bits, 0, 0x1404);
  const u32 magnitude = (spread & 0x7F007F00) >> 1;
  const u32 nan = (magnitude + 0x00800080) & 0x40004000;  // Only the all-ones code carries into this bit.
  asm("mul.f16x2 %0, %1, %2;" : "=r"(result) : "r"((spread & 0x80008000) | magnitude | nan), "r"(0x5C005C00));
#endif
  return result;
}

inline f32 widen(f16 x) {
  f32 result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}
inline f32 widen(bf16 x) { return __uint_as_float(u32{x.bits} << 16); }
inline f32 widen(e4m3 x) { return widen(f16{static_cast<u16>(to_f16_pair(Pair<e4m3>{x.bits}))}); }
inline f32 widen(e5m2 x) { return widen(f16{static_cast<u16>(x.bits << 8)}); }
inline f32 widen(f32 x) { return x; }
inline f64 widen(f64 x) { return x; }
inline i32 widen(i8 x) { return x; }
inline i32 widen(i32 x) { return x; }
inline i64 widen(i64 x) { return x; }

/// Rounds to odd, so that a second rounding to a narrower float gives what one rounding would.
template <class V>
f32 to_sticky_f32(V x) {
  if constexpr (kSame<V, f32>) {
    return x;
  } else {
    f32 truncated;
    if constexpr (kSame<V, f64>) truncated = __double2float_rz(x);
    if constexpr (kSame<V, i32>) truncated = __int2float_rz(x);
    if constexpr (kSame<V, i64>) truncated = __ll2float_rz(x);
    return __uint_as_float(__float_as_uint(truncated) | (static_cast<V>(truncated) != x));
  }
}

/// An 8-bit float's code, saturated, for GPUs with no instruction for it.
template <int kMantissa, int kBias, int kLargest>
u32 encode_f8(f32 x) {
  if (x != x) return 0x7F;
  constexpr int kDropped = 23 - kMantissa;
  const f32 magnitude = fminf(fabsf(x), kLargest);
  const u32 bits = __float_as_uint(magnitude);
  const u32 rounded = (bits + (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
  const u32 code = magnitude * (1 << (kBias - 1)) < 1 ? __float2uint_rn(magnitude * (1 << (kBias - 1 + kMantissa)))
                                                      : rounded - ((127 - kBias) << kMantissa);
  return code | (__float_as_uint(x) >> 24 & 0x80);
}

/// The nearest integer of type T. NaN gives 0.
template <class T, class V>
T saturate(V x) {
  if constexpr (!kIsInteger<V>) {
    if (x != x) return 0;
    if constexpr (kSame<V, f64>) return saturate<T>(__double2ll_rn(x));
    if constexpr (kSame<V, f32> && kSame<T, i64>) return __float2ll_rn(x);
    if constexpr (kSame<V, f32> && !kSame<T, i64>) return saturate<T>(__float2int_rn(x));
  } else if constexpr (sizeof(V) > sizeof(T)) {
    constexpr V kLargest = (V{1} << (8 * sizeof(T) - 1)) - 1;
    return static_cast<T>(max(min(x, kLargest), -kLargest - 1));
  } else {
    return x;
  }
}

/// Rounds two computed values to the stored type, once.
template <class T, class V>
Pair<T> narrow(V low, V high) {
  if constexpr (kSame<T, i8>) {
    return {static_cast<u16>(static_cast<u8>(saturate<T>(low)) | static_cast<u8>(saturate<T>(high)) << 8)};
  } else if constexpr (kIsInteger<T>) {
    return {saturate<T>(low), saturate<T>(high)};
  } else if constexpr (sizeof(T) >= 4) {
    return {static_cast<T>(low), static_cast<T>(high)};
  } else {
    const f32 x = to_sticky_f32(low), y = to_sticky_f32(high);
    Pair<T> pair;
    if constexpr (kSame<T, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(y), "f"(x));
    if constexpr (kSame<T, bf16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair.bits) : "f"(y), "f"(x));
#if WARPTUNE_ARCHITECTURE >= 89
    if constexpr (kSame<T, e4m3>) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair.bits) : "f"(y), "f"(x));
    if constexpr (kSame<T, e5m2>) asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair.bits) : "f"(y), "f"(x));
#else
    if constexpr (kSame<T, e4m3>) pair.bits = encode_f8<3, 7, 448>(x) | encode_f8<3, 7, 448>(y) << 8;
    if constexpr (kSame<T, e5m2>) pair.bits = encode_f8<2, 15, 57344>(x) | encode_f8<2, 15, 57344>(y) << 8;
#endif
    return pair;
  }
}

}  // namespace warptune::gpu
