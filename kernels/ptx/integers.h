// Shared by host and device code. NVRTC has no <cstdint>.
#pragma once

namespace warptune::gpu {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i32 = int;
using i64 = long long;

/// Division of a number below 2^31 by a constant, as a multiplication.
struct Divisor {
  u32 value;
  u32 multiplier;
  u32 shift;

  static constexpr Divisor of(u32 value) {
    u32 shift = 0;
    while ((u64{1} << shift) < value) ++shift;
    return {value, static_cast<u32>(((u64{1} << (31 + shift)) + value - 1) / value), shift};
  }

  [[nodiscard]] constexpr u32 divide(u32 n) const { return static_cast<u32>(u64{2 * n} * multiplier >> 32) >> shift; }
  [[nodiscard]] constexpr u32 remainder(u32 n) const { return n - divide(n) * value; }
};

constexpr int kDigits = 4;
constexpr int kMaxModes = 8;

/// An index that runs over several axes, split into a digit for each. The finest axis comes first.
struct Digits {
  u32 of[kDigits];

  [[nodiscard]] constexpr i64 dot(const i64 (&steps)[kDigits]) const {
    return of[0] * steps[0] + of[1] * steps[1] + of[2] * steps[2] + of[3] * steps[3];
  }
};

/// The extents of those axes. The last takes whatever is left.
struct Nest {
  Divisor extents[kDigits - 1];

  [[nodiscard]] constexpr Digits split(u32 index) const {
    const u32 a = extents[0].divide(index), b = extents[1].divide(a), c = extents[2].divide(b);
    return {{index - a * extents[0].value, a - b * extents[1].value, b - c * extents[2].value, c}};
  }
};

/// A CUtensorMap.
struct alignas(64) TensorMap {
  u8 bytes[128];
};

}  // namespace warptune::gpu
