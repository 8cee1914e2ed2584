// Stand-ins for the GPU's intrinsics and approximate instructions, so that device code runs on the host.
#pragma once

#include <math.h>  // NOLINT(modernize-deprecated-headers): device code calls the overloads as ::name.

#include <bit>
#include <cstdint>

constexpr long double kExactPi = 3.14159265358979323846264338327950288L;

inline float host_sinpi(float x) { return static_cast<float>(sinl(kExactPi * x)); }
inline float host_cospi(float x) { return static_cast<float>(cosl(kExactPi * x)); }
inline void host_sincospi(double x, double* sine, double* cosine) {
  *sine = static_cast<double>(sinl(kExactPi * x));
  *cosine = static_cast<double>(cosl(kExactPi * x));
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#define __device__
#define __forceinline__ inline
#define __int_as_float(bits) std::bit_cast<float>(bits)
#define __clzll(bits) std::countl_zero(bits)
#define __dmul_rn(x, y) ((x) * (y))
#define sinpif host_sinpi
#define cospif host_cospi
#define sincospi host_sincospi
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace warptune::fn {

/// An estimate that is a unit in the last place off, as the hardware's may be, unless it is a power of two.
inline float roughly(double exact) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(exact));
  return std::bit_cast<float>((bits & 0x7FFFFF) == 0 ? bits : bits ^ 1);
}
inline double upper_half(double x) { return std::bit_cast<double>(std::bit_cast<uint64_t>(x) >> 32 << 32); }

inline float approx_exp2(float x) { return x < -126 ? 0 : roughly(::exp2(double{x})); }
inline float approx_log2(float x) { return roughly(::log2(double{x})); }
inline float approx_rcp(float x) { return roughly(1.0 / x); }
inline float approx_rcp_of_normal(float x) { return ::fabs(x) > 0x1p126F ? 0 : approx_rcp(x); }
inline float approx_rsqrt(float x) { return roughly(1 / ::sqrt(double{x})); }
inline double approx_rcp_of_normal(double x) { return upper_half(1 / upper_half(x)); }
inline double approx_rsqrt_of_normal(double x) { return upper_half(1 / ::sqrt(upper_half(x))); }

}  // namespace warptune::fn
