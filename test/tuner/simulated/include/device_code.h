// Lets g++ compile device code whose threads never wait for each other. They run one after another.
#pragma once

#include <math.h>    // NOLINT(modernize-deprecated-headers): device code calls the overloads as ::name.
#include <string.h>  // NOLINT(modernize-deprecated-headers)

#include <utility>

// NOLINTBEGIN
#define __global__
#define __device__
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)
#define asm
#define volatile(...)
#define __logf logf
#define __cosf cosf
#define __float2int_rn lrintf
#define __clz(bits) ((bits) == 0 ? 32 : __builtin_clz(bits))
#define __uint_as_float(bits) __builtin_bit_cast(float, static_cast<unsigned>(bits))
#define __int_as_float __uint_as_float
#define __float_as_uint(value) __builtin_bit_cast(unsigned, static_cast<float>(value))
#define __float_as_int(value) __builtin_bit_cast(int, value)
#define __longlong_as_double(bits) __builtin_bit_cast(double, static_cast<long long>(bits))
#define __double_as_longlong(value) __builtin_bit_cast(long long, value)
#define __ll2double_rd static_cast<double>
#define __ll2double_ru static_cast<double>
#define sinpi(x) sin(M_PI*(x))

struct uint4 {
  unsigned x, y, z, w;
};
struct ulonglong2 {
  unsigned long long x, y;
};
static uint4 threadIdx, blockIdx, blockDim, gridDim;
static unsigned longest_sleep_ns;
static int shuffles;

template <class T>
T min(T x, T y) {
  return x < y ? x : y;
}
template <class T>
T max(T x, T y) {
  return x > y ? x : y;
}
inline int min(long x, int y) { return min<long>(x, y); }
inline int max(long x, int y) { return max<long>(x, y); }
inline float __double2float_rd(double x) { return static_cast<float>(x) > x ? nextafterf(x, -INFINITY) : x; }
inline float __double2float_ru(double x) { return -__double2float_rd(-x); }
inline long long clock64() { return 0; }
inline void __syncthreads() { __builtin_trap(); }
static void __nanosleep(unsigned ns) { longest_sleep_ns = max(longest_sleep_ns, ns); }

template <class T, class U>
T atomicAdd(T* to, U value) {
  return std::exchange(*to, *to + value);
}
template <class T>
T atomicMax(T* to, T value) {
  return std::exchange(*to, max(*to, value));
}

/// The higher lanes have run already, and have left what they had at this shuffle.
template <class T>
static T __shfl_down_sync(unsigned, T value, int distance) {
  static T values[8][32];
  const int lane = threadIdx.x % 32;
  T* const of_lanes = values[shuffles++];
  of_lanes[lane] = value;
  return of_lanes[lane + distance < 32 ? lane + distance : lane];
}

/// Returns the longest sleep of any thread.
template <class... Parameters>
static unsigned run_grid(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, void** parameters) {
  gridDim.x = blocks, blockDim.x = threads, longest_sleep_ns = 0;
  [&]<size_t... at>(std::index_sequence<at...>) {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      for (threadIdx.x = threads; shuffles = 0, threadIdx.x-- > 0;)
        kernel(*static_cast<Parameters*>(parameters[at])...);
    }
  }(std::index_sequence_for<Parameters...>());
  return longest_sleep_ns;
}

template <class... Parameters>
static size_t size_of_parameter(void (*)(Parameters...), size_t index) {
  constexpr size_t kSizes[] = {sizeof(Parameters)..., 0};
  return kSizes[index];
}

/// What the simulated driver looks up for a kernel.
#define WARPTUNE_HOST_ENTRY(name)                                                        \
  extern "C" unsigned run_##name(unsigned blocks, unsigned threads, void** parameters) { \
    return run_grid(name, blocks, threads, parameters);                                  \
  }                                                                                      \
  extern "C" size_t sizes_##name(size_t index) { return size_of_parameter(name, index); }
// NOLINTEND
