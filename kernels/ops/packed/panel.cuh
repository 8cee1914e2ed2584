// A panel of packed weights, 16 outputs by 128 inputs, and how a warp turns it into operands of the tensor cores.
//
// Each lane's codes lie together, in the order in which its fragments need them. So a lane loads 16 bytes at a time,
// and widens two weights with one or two logic instructions and no conversion.
#pragma once

#include "kernels/ops/packed/config.h"
#include "kernels/ptx/elements.cuh"
#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// x * y + z on two f16 or two bf16.
template <class T>
u32 paired_fma(u32 x, u32 y, u32 z) {
  u32 result;
  if constexpr (kSame<T, f16>) asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(z));
  if constexpr (kSame<T, bf16>) asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(x), "r"(y), "r"(z));
  return result;
}

template <class T>
u32 paired_product(u32 x, u32 y) {
  return paired_fma<T>(x, y, 0x80008000);
}

constexpr u32 twice(u32 half) { return half * 0x10001; }

/// (word & mask) | bits, in one instruction.
inline u32 masked_into(u32 word, u32 mask, u32 bits) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(word), "r"(mask), "r"(bits));
  return result;
}

/// The values of a word's pair of codes number `pair`, less the zero point, exactly. Only f16 holds 8-bit codes.
template <CodeType kCodes, class T>
u32 exact_pair(u32 word, int pair, u32 zero_point) {
  constexpr bool kIsF16 = kSame<T, f16>;
  // Nibbles `pair` and `pair` + 4 make a pair.
  const u32 shifted = word >> pair / 2 * 8, nibbles = twice(pair % 2 == 0 ? 0x000F : 0x00F0);
  if constexpr (kCodes == CodeType::kU4 && kIsF16) {
    // In the fraction of 1024 a code counts ones, or sixteens if it lies one nibble higher.
    const u32 code = masked_into(shifted, nibbles, twice(0x6400));
    return pair % 2 == 0 ? paired_fma<T>(code, twice(0x3C00), twice(0xE400 + zero_point))
                         : paired_fma<T>(code, twice(0x2C00), twice(0xD400 + 16 * zero_point));
  } else if constexpr (kCodes == CodeType::kU4) {
    const u32 code = masked_into(word >> 4 * pair, twice(0x000F), twice(0x4300));
    return paired_fma<T>(code, twice(0x3F80), twice(0xC300 + zero_point));
  } else if constexpr (kCodes == CodeType::kU8) {
    const u32 code = __byte_perm(word, 0x64, pair == 0 ? 0x4140 : 0x4342);
    return paired_fma<T>(code, twice(0x3C00), twice(0xE400 + zero_point));
  } else if constexpr (kCodes == CodeType::kE4m3) {
    return to_f16_pair(Pair<e4m3>{static_cast<u16>(word >> 16 * pair)});
  } else if constexpr (kIsF16) {
    // The magnitude moves under the lowest bits of the wider exponent, and a factor repairs the bias.
    const u32 high = word << (12 - 4 * pair);
    return paired_product<T>(masked_into(high, twice(0x8000), high >> 3 & twice(0x0E00)), twice(0x7400));
  } else {
    // Likewise. The multiplication makes two copies of the code: one for the sign, and one for the magnitude.
    return paired_product<T>((shifted & nibbles) * (pair % 2 == 0 ? 0x1040 : 0x0104) & twice(0x81C0), twice(0x7E80));
  }
}

template <bool kCondition, class Then, class Otherwise>
using If = typename Conditional<kCondition, Then, Otherwise>::Type;

/// A scale as it is stored. A u8 is an e8m0.
template <PanelFormat F>
using ScaleOf = If<F.scales == ScaleType::kF16, f16,
                   If<F.scales == ScaleType::kBf16, bf16,
                      If<F.scales == ScaleType::kF32, f32, If<F.scales == ScaleType::kE4m3, e4m3, u8>>>>;

template <class Scale>
f32 scale_value(Scale stored) {
  if constexpr (kSame<Scale, u8>) {
    return __uint_as_float(max(u32{stored} << 23, 1U << 22));
  } else {
    return widen(stored);
  }
}

/// A lane's part of a panel. It has outputs lane / 4 and lane / 4 + 8, which are its rows 0 and 1.
template <PanelFormat F>
class Panel {
 public:
  /// `memory.read<V>(offset)` gives the value at so many bytes into the panel.
  template <class Memory>
  void load(const Memory& memory) {
    // Codes of 8 bits are swizzled, so that wgmma can also read them as they are.
    const u32 place = F.bits() == 8 ? lane_index() ^ lane_index() / 8 : lane_index();
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const uint4 words = memory.template read<uint4>(16 * place + 512 * chunk);
      codes_[chunk][0] = words.x, codes_[chunk][1] = words.y, codes_[chunk][2] = words.z, codes_[chunk][3] = words.w;
    }
    const u32 own = F.shares_scales ? 0 : lane_index() / 4;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      scales_[group] =
          memory.template read<Scales>(own * sizeof(Scales) + (F.scales_offset + 8 * group * sizeof(Scales)));
      if constexpr (F.has_zero_points)
        zero_points_[group] = memory.template read<u16>(2 * own + (F.zero_points_offset + 16 * group));
    }
  }

  /// The left operand for the 16 inputs from 16 * `slice` on, scaled in f32 and rounded to T.
  template <class T>
  void unpack(u32 (&fragment)[4], int slice) const {
    const int group = 16 * slice / F.group;
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      if constexpr (kScalesInPairs<T>) {
        fragment[n] = paired_product<T>(unscaled<T>(slice, n), scale_pair<T>(group, n % 2));
      } else {
        const Pair<f16> pair{unscaled<f16>(slice, n)};
        fragment[n] = narrow<T>(widen(pair[0]) * scale(group, n % 2), widen(pair[1]) * scale(group, n % 2)).bits;
      }
    }
  }

  /// Register n of that operand, without the scale.
  template <class T>
  u32 unscaled(int slice, int n) const {
    constexpr int kSlicesInWord = 8 / F.bits();
    const int piece = slice / kSlicesInWord, row = n % 2, group = 16 * slice / F.group;
    const u32 zero_point = F.has_zero_points ? zero_points_[group] >> 8 * row & 0xFF : 1U << (F.bits() - 1);
    const u32 word = F.bits() == 8 ? codes_[2 * row + piece / 4][piece % 4] : codes_[piece / 2][2 * (piece % 2) + row];
    return exact_pair<F.codes, T>(word, 2 * (slice % kSlicesInWord) + n / 2, zero_point);
  }

  f32 scale(int group, int row) const { return scale_value(scales_[group][F.shares_scales ? 0 : row]); }

 private:
  static constexpr int kChunks = F.bits() / 2, kGroups = 128 / F.group;
  using Scale = ScaleOf<F>;
  using Scales = Pair<Scale>;

  /// If T holds both the codes and the scales, one multiplication in T rounds as one in f32 and a conversion would.
  template <class T>
  static constexpr bool kScalesInPairs = (F.bits() == 4 || kSame<T, f16>) && (kSame<Scale, T> || kSame<Scale, e4m3> ||
                                                                              (kSame<Scale, u8> && kSame<T, bf16>));

  template <class T>
  u32 scale_pair(int group, int row) const {
    if constexpr (kSame<Scale, T>) {
      return __byte_perm(scales_[group].bits, 0, row == 0 || F.shares_scales ? 0x1010 : 0x3232);
    } else if constexpr (kSame<Scale, u8>) {
      return max(scales_[group][F.shares_scales ? 0 : row] * twice(0x80), twice(0x40));
    } else {
      return narrow<T>(scale(group, row), scale(group, row)).bits;
    }
  }

  u32 codes_[kChunks][4];
  Scales scales_[kGroups];
  u32 zero_points_[kGroups];
};

}  // namespace warptune::gpu
