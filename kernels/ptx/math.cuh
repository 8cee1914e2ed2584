// The functions of the expression language, for the code that core/problem/expression_cuda.h writes. Needs sm_80 or
// later.
//
// They run once for each output element, between a kernel's wgmma. Nothing here may become a call or use the stack,
// which would serialize those. That rules out `/` on floats and on 64-bit integers, and the library's sqrt, sin, cos
// and pow: each has a slow path out of line. docs/problems.md states the accuracy.
#pragma once

namespace warptune::fn {

// Single instructions. A test on the host brings its own.
#ifdef __CUDA_ARCH__
#define WARPTUNE_UNARY(type, name, instruction, constraint) \
  __device__ __forceinline__ type name(type x) {            \
    asm(instruction " %0, %0;" : "+" constraint(x));        \
    return x;                                               \
  }
WARPTUNE_UNARY(float, approx_exp2, "ex2.approx.ftz.f32", "f")
WARPTUNE_UNARY(float, approx_log2, "lg2.approx.f32", "f")
WARPTUNE_UNARY(float, approx_rcp, "rcp.approx.f32", "f")
WARPTUNE_UNARY(float, approx_rcp_of_normal, "rcp.approx.ftz.f32", "f")
WARPTUNE_UNARY(float, approx_rsqrt, "rsqrt.approx.f32", "f")
WARPTUNE_UNARY(double, approx_rcp_of_normal, "rcp.approx.ftz.f64", "d")  // These two give 20 bits.
WARPTUNE_UNARY(double, approx_rsqrt_of_normal, "rsqrt.approx.ftz.f64", "d")
#undef WARPTUNE_UNARY

__device__ __forceinline__ float min(float x, float y) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}

__device__ __forceinline__ float max(float x, float y) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
  return x;
}
#endif

#define WARPTUNE_FN __device__ __forceinline__

WARPTUNE_FN float infinity() { return __int_as_float(0x7F800000); }

template <class T>
constexpr bool kIsFloat = T(0.5) != T(0);

template <class T>
WARPTUNE_FN bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// Arithmetic on any type. The generator keeps an int from overflowing, and a long long wraps.

template <class T>
WARPTUNE_FN T add(T x, T y) {
  return x + y;
}
template <class T>
WARPTUNE_FN T sub(T x, T y) {
  return x - y;
}
template <class T>
WARPTUNE_FN T mul(T x, T y) {
  return x * y;
}
template <class T>
WARPTUNE_FN T neg(T x) {
  return -x;
}
WARPTUNE_FN long long add(long long x, long long y) { return add<unsigned long long>(x, y); }
WARPTUNE_FN long long sub(long long x, long long y) { return sub<unsigned long long>(x, y); }
WARPTUNE_FN long long mul(long long x, long long y) { return mul<unsigned long long>(x, y); }
WARPTUNE_FN long long neg(long long x) { return sub(0LL, x); }

template <class T>
WARPTUNE_FN T where(bool condition, T x, T y) {
  return condition ? x : y;
}
template <class T>
WARPTUNE_FN T min(T x, T y) {
  return where(x < y || is_nan(x), x, y);
}
template <class T>
WARPTUNE_FN T max(T x, T y) {
  return where(x > y || is_nan(x), x, y);
}
template <class T>
WARPTUNE_FN T clamp(T x, T low, T high) {
  return min(max(x, low), high);
}
template <class T>
WARPTUNE_FN T relu(T x) {
  return max(x, T(0));
}
template <class T>
WARPTUNE_FN T abs(T x) {
  return x < 0 ? neg(x) : x;
}
WARPTUNE_FN float abs(float x) { return ::fabsf(x); }
WARPTUNE_FN double abs(double x) { return ::fabs(x); }
WARPTUNE_FN float floor(float x) { return ::floorf(x); }
WARPTUNE_FN double floor(double x) { return ::floor(x); }

/// A refinement turns 0 and infinity into NaN, and there the estimate was right already.
template <class T>
WARPTUNE_FN T finite_or(T refined, T estimate) {
  return abs(refined) < infinity() ? refined : estimate;
}

// Quotients and roots take one Newton step past the hardware's estimate. That makes 6 / 3 and sqrt(9) exact, so that
// floor() and == can be trusted with them.

WARPTUNE_FN float div(float x, float y) {
  const float reciprocal = approx_rcp(y);
  const float quotient = x * reciprocal;
  return finite_or(::fmaf(::fmaf(-quotient, y, x), reciprocal, quotient), quotient);
}

WARPTUNE_FN double div(double x, double y) {
  const double scale = abs(y) > 0x1p1000 ? 0x1p-64 : abs(y) < 0x1p-1000 ? 0x1p64 : 1.0;
  x *= scale;
  y *= scale;
  const double estimate = approx_rcp_of_normal(y);
  const double error = ::fma(-estimate, y, 1.0);
  const double reciprocal = ::fma(::fma(error, error, error), estimate, estimate);
  const double quotient = x * finite_or(reciprocal, estimate);
  return finite_or(::fma(::fma(-quotient, y, x), reciprocal, quotient), quotient);
}

WARPTUNE_FN float rsqrt(float x) { return approx_rsqrt(x); }

WARPTUNE_FN double rsqrt(double x) {
  const bool tiny = x < 0x1p-1000;
  x *= tiny ? 0x1p128 : 1.0;
  const double estimate = approx_rsqrt_of_normal(x);
  const double error = ::fma(-x * estimate, estimate, 1.0);
  return finite_or(::fma(::fma(error, 0.375, 0.5) * error, estimate, estimate), estimate) * (tiny ? 0x1p64 : 1.0);
}

template <class T>
WARPTUNE_FN T sqrt(T x) {
  const T reciprocal = rsqrt(x);
  const T root = x * reciprocal;
  return where(x == 0 || x == infinity(), x, ::fma(::fma(-root, root, x), T(0.5) * reciprocal, root));
}

// `//` and `%` with Python's signs.

template <class T>
struct Division {
  T quotient;
  T remainder;
};

/// Like C's, but any divisor is allowed.
WARPTUNE_FN Division<int> truncating_division(int x, int y) {
  if (y == 0 || y == -1) return {int(unsigned(x) * unsigned(y)), 0};
  return {x / y, x % y};
}

WARPTUNE_FN Division<long long> truncating_division(long long x, long long y) {
  if (y == 0) return {0, 0};
  const unsigned long long divisor = abs(y);
  unsigned long long rest = abs(x), quotient = 0;
#pragma unroll 1
  for (int bit = __clzll(divisor) - __clzll(rest); bit >= 0; --bit) {
    const bool fits = rest >= divisor << bit;
    rest -= fits ? divisor << bit : 0;
    quotient = 2 * quotient + fits;
  }
  return {static_cast<long long>((x < 0) != (y < 0) ? -quotient : quotient),
          static_cast<long long>(x < 0 ? -rest : rest)};
}

template <class T>
  requires kIsFloat<T>
WARPTUNE_FN Division<T> truncating_division(T x, T y) {
  const T rest = ::fmod(x, y);
  return {::rint(div(y == 0 ? x : x - rest, y)), rest};
}

template <class T>
WARPTUNE_FN Division<T> floor_division(T x, T y) {
  const Division<T> truncated = truncating_division(x, y);
  const bool adjust = (truncated.remainder < 0 && y > 0) || (truncated.remainder > 0 && y < 0);
  return adjust ? Division<T>{truncated.quotient - 1, truncated.remainder + y} : truncated;
}

template <class T>
WARPTUNE_FN T floor_div(T x, T y) {
  return floor_division(x, y).quotient;
}
template <class T>
WARPTUNE_FN T mod(T x, T y) {
  return floor_division(x, y).remainder;
}

/// For an integer and a positive constant, which the compiler turns into a multiply or a shift.
template <long long kDivisor, class T>
WARPTUNE_FN T floor_div_by(T x) {
  const T sign = x >> (8 * sizeof(T) - 1);
  return (x ^ sign) / T(kDivisor) ^ sign;
}

template <long long kDivisor, class T>
WARPTUNE_FN T mod_by(T x) {
  const T sign = x >> (8 * sizeof(T) - 1);
  return ((x ^ sign) % T(kDivisor) ^ sign) + (T(kDivisor) & sign);
}

// Exponentials and activations.

constexpr float kLog2E = 1.44269504089f;
constexpr double kGeluLinear = 1.5957691216057307;  // 2 * sqrt(2 / pi)
constexpr double kGeluCubic = kGeluLinear * 0.044715;

WARPTUNE_FN float exp(float x) { return approx_exp2(x * kLog2E); }
WARPTUNE_FN double exp(double x) { return ::exp(x); }
WARPTUNE_FN float log(float x) { return approx_log2(x) * 0.69314718056f; }
WARPTUNE_FN double log(double x) { return ::log(x); }
WARPTUNE_FN float erf(float x) { return ::erff(x); }
WARPTUNE_FN double erf(double x) { return ::erf(x); }

/// 1 / (1 + 2^x)
WARPTUNE_FN float falling_step(float x) { return approx_rcp_of_normal(1.0f + approx_exp2(x)); }

WARPTUNE_FN float sigmoid(float x) { return falling_step(x * -kLog2E); }
WARPTUNE_FN double sigmoid(double x) { return div(1.0, 1.0 + exp(-x)); }
template <class T>
WARPTUNE_FN T silu(T x) {
  return x * sigmoid(x);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
WARPTUNE_FN float gelu_tanh(float x) {
  return x * falling_step(x * ::fmaf(x * x, float(-kLog2E * kGeluCubic), float(-kLog2E * kGeluLinear)));
}
WARPTUNE_FN double gelu_tanh(double x) { return x * sigmoid(x * ::fma(x * x, kGeluCubic, kGeluLinear)); }

/// The polynomial is log2 of the normal distribution's tail, fitted on [0, 6.5] for the least greatest error in gelu.
/// It goes on falling until 15, where the tail has underflowed to 0.
WARPTUNE_FN float gelu(float x) {
  const float t = ::fminf(abs(x), 15.0f);
  float p = ::fmaf(2.661206201e-05f, t, -7.113364038e-04f);
  p = ::fmaf(p, t, 7.886671315e-03f);
  p = ::fmaf(p, t, -5.310659460e-02f);
  p = ::fmaf(p, t, -4.590009899e-01f);
  p = ::fmaf(p, t, -1.151127851e+00f);
  const float tail = approx_exp2(::fmaf(p, t, -1.0f));
  return x * (x > 0 ? 1.0f - tail : tail);
}
WARPTUNE_FN double gelu(double x) { return 0.5 * x * ::erfc(x * -0.70710678118654752); }

/// tanh.approx has only 11 bits. Near 0, where the exponential form cancels, Taylor's series takes over.
WARPTUNE_FN float tanh(float x) {
  const float square = x * x;
  const float series = ::fmaf(::fmaf(::fmaf(square, -17.0f / 315, 2.0f / 15), square, -1.0f / 3) * square, x, x);
  const float far = ::fmaf(falling_step(abs(x) * (2 * kLog2E)), -2.0f, 1.0f);
  return where(abs(x) < 0.25f, series, ::copysignf(far, x));
}
WARPTUNE_FN double tanh(double x) { return ::tanh(x); }

// Sines count their angle in half turns, where reducing it is exact and needs no table.

constexpr double kPi = 3.141592653589793;
constexpr double kInversePi = 0.3183098861837907;
constexpr double kInversePiRest = -1.9678676675182486e-17;

WARPTUNE_FN double within_one_turn(double half_turns) { return ::fma(::rint(0.5 * half_turns), -2.0, half_turns); }
WARPTUNE_FN float sin(float x) { return ::sinpif(float(within_one_turn(x * kInversePi))); }
WARPTUNE_FN float cos(float x) { return ::cospif(float(within_one_turn(x * kInversePi))); }

struct SinCos {
  double sin;
  double cos;
};

WARPTUNE_FN SinCos sin_cos(double x) {
  const double product = __dmul_rn(x, kInversePi);
  const double low = ::fma(x, kInversePiRest, ::fma(x, kInversePi, -product));
  const double high = within_one_turn(product);
  const double half_turns = high + low;
  const double lost = kPi * (high - half_turns + low);
  SinCos near;
  ::sincospi(half_turns, &near.sin, &near.cos);
  return {::fma(lost, near.cos, near.sin), ::fma(-lost, near.sin, near.cos)};
}
WARPTUNE_FN double sin(double x) { return sin_cos(x).sin; }
WARPTUNE_FN double cos(double x) { return sin_cos(x).cos; }

// Powers.

template <long long kExponent, class T>
WARPTUNE_FN T pow_by(T x) {
  if constexpr (kExponent < 0) {
    return div(T(1), pow_by<-kExponent>(x));
  } else if constexpr (kExponent <= 1) {
    return kExponent == 1 ? x : T(1);
  } else {
    const T half = pow_by<kExponent / 2>(x);
    return kExponent % 2 == 1 ? mul(mul(half, half), x) : mul(half, half);
  }
}

/// exp multiplies the error of y * log(x) by its size, so that product is formed with bits to spare.
WARPTUNE_FN float pow_of_magnitude(float x, float y) { return float(exp(y * log(double(x)))); }

WARPTUNE_FN double pow_of_magnitude(double x, double y) {
  const double high = log(x);
  const double low = abs(high) > 1 ? ::fma(x, exp(-high), -1.0) : 0.0;
  const double product = __dmul_rn(y, high);
  const double power = exp(product);
  return finite_or(::fma(power, ::fma(y, low, ::fma(y, high, -product)), power), power);
}

/// The special cases are those of C's pow.
template <class T>
WARPTUNE_FN T pow(T x, T y) {
  const T magnitude = y == 0 || x == 1 || (x == -1 && !is_nan(y)) ? T(1) : pow_of_magnitude(abs(x), y);
  const bool whole = floor(y) == y;
  const bool odd = whole && floor(T(0.5) * y) != T(0.5) * y;
  const bool undefined = !whole && x < 0 && x > -infinity();
  return undefined ? T(__int_as_float(0x7FFFFFFF)) : odd ? ::copysign(magnitude, x) : magnitude;
}

#undef WARPTUNE_FN

}  // namespace warptune::fn
