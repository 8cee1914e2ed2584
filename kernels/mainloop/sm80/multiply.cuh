// One warp's operands for a thin slice of K, and the instructions that add their product to its accumulators.
//
// The accumulators are kBlocks blocks of 16 rows by kGroups groups of 8 columns. A lane has four of each.
#pragma once

#include "kernels/mainloop/sm80/config.h"
#include "kernels/mainloop/sm80/loader.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

template <Multiplier kUnit, class Left, class Right, int kBlocks, int kGroups>
class Slice;

template <class Left, class Right, int kBlocks, int kGroups>
class Slice<Multiplier::kTensorCores, Left, Right, kBlocks, kGroups> {
  using T = typename Left::Element;

 public:
  static constexpr int kDepth = 32 / sizeof(T);

  void load(Left left, Right right, int k) {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) load_fragment<0>(a_[block], left, 16 * block, k);
#pragma unroll
    for (int pair = 0; pair < kGroups / 2; ++pair) load_fragment<1>(b_[pair], right, 16 * pair, k);
  }

  template <class Acc>
  void add_to(Acc* acc) const {
#pragma unroll
    for (int n = 0; n < kBlocks * kGroups; ++n) {
      const u32(&a)[4] = a_[n / kGroups];
      const u32* b = b_[n % kGroups / 2] + n % 2 * 2;
      if constexpr (sizeof(T) == 1 && !kIsInteger<T>) {
        // 8-bit floats are multiplied as f16, in two halves. Both operands permute K alike, which leaves the product
        // alone.
        using U = typename Right::Element;
#pragma unroll
        for (int h = 0; h < 2; ++h) {
          const u32 wide[4] = {as_f16<T>(a[2 * h], 0), as_f16<T>(a[2 * h + 1], 0), as_f16<T>(a[2 * h], 1),
                               as_f16<T>(a[2 * h + 1], 1)};
          mma<f16>(acc + 4 * n, wide, as_f16<U>(b[h], 0), as_f16<U>(b[h], 1));
        }
      } else {
        mma<T>(acc + 4 * n, a, b[0], b[1]);
      }
    }
  }

 private:
  /// 16 rows by 32 bytes of K, in quarters. Bit kRowBit of a register's number says whether it has the later 8 rows,
  /// and the other bit whether it has the later half of K.
  template <int kRowBit, class Tile>
  static void load_fragment(u32 (&r)[4], Tile tile, u32 row, u32 k) {
    const auto row_of = [](u32 quarter) { return (quarter >> kRowBit & 1) * 8; };
    const auto k_of = [](u32 quarter) { return (quarter >> (1 - kRowBit) & 1) * kDepth / 2; };
    const u32 lane = lane_index();
    if constexpr (Tile::kIsKMajor) {
      load_matrices<false>(r, tile.from(row_of(lane / 8) + lane % 8, k_of(lane / 8)).address(row, k));
    } else if constexpr (sizeof(T) == 2) {
      load_matrices<true>(r, tile.from(row_of(lane / 8), k_of(lane / 8) + lane % 8).address(row, k));
    } else {
      static_assert(kSame<T, f32>, "8-bit tiles lie along K");
#pragma unroll
      for (int i = 0; i < 4; ++i) r[i] = tile.from(lane / 4, lane % 4).template at<u32>(row + row_of(i), k + k_of(i));
    }
    if constexpr (kSame<T, f32>) {
#pragma unroll
      for (u32& bits : r) bits = round_to_tf32(bits);
    }
  }

  template <class E>
  static u32 as_f16(u32 four, int pair) {
    return to_f16_pair(Pair<E>{static_cast<u16>(four >> 16 * pair)});
  }

  u32 a_[kBlocks][4];
  u32 b_[kGroups / 2][4];
};

template <class Left, class Right, int kBlocks, int kGroups>
class Slice<Multiplier::kF64Cores, Left, Right, kBlocks, kGroups> {
 public:
  static constexpr int kDepth = 8;

  void load(Left left, Right right, int k) {
    left = left.from(lane_index() / 4, lane_index() % 4);
    right = right.from(lane_index() / 4, lane_index() % 4);
#pragma unroll
    for (int n = 0; n < 4 * kBlocks; ++n) a_[n / 4][n % 4] = left.at(n / 4 * 16 + n % 2 * 8, k + n % 4 / 2 * 4);
#pragma unroll
    for (int n = 0; n < 2 * kGroups; ++n) b_[n / 2][n % 2] = right.at(n / 2 * 8, k + n % 2 * 4);
  }

  void add_to(f64* acc) const {
#pragma unroll
    for (int n = 0; n < kBlocks * kGroups; ++n) {
      const auto& a = a_[n / kGroups];
      const auto& b = b_[n % kGroups];
      mma_f64(acc + 4 * n, {a[0], a[1], a[2], a[3]}, {b[0], b[1]});
    }
  }

 private:
  typename Left::Element a_[kBlocks][4];
  typename Right::Element b_[kGroups][2];
};

template <class Left, class Right, int kBlocks, int kGroups>
class Slice<Multiplier::kFma, Left, Right, kBlocks, kGroups> {
 public:
  static constexpr int kDepth = 4;

  void load(Left left, Right right, int k) {
    left = left.from(lane_index() / 4, 0);
    right = right.from(lane_index() % 4 * 2, 0);
#pragma unroll
    for (int r = 0; r < 2 * kBlocks; ++r) a_[r] = load_quad(left, 8 * r, k);
#pragma unroll
    for (int c = 0; c < 2 * kGroups; ++c) b_[c] = load_quad(right, c / 2 * 8 + c % 2, k);
  }

  void add_to(f32* acc) const {
#pragma unroll
    for (int n = 0; n < 4 * kBlocks * kGroups; ++n) {
      const float4 a = a_[n / 4 / kGroups * 2 + n / 2 % 2], b = b_[n / 4 % kGroups * 2 + n % 2];
      acc[n] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, acc[n]))));
    }
  }

 private:
  template <class Tile>
  static float4 load_quad(Tile tile, u32 row, u32 k) {
    if constexpr (Tile::kIsKMajor) return tile.template at<float4>(row, k);
    return {tile.at(row, k), tile.at(row, k + 1), tile.at(row, k + 2), tile.at(row, k + 3)};
  }

  float4 a_[2 * kBlocks];
  float4 b_[2 * kGroups];
};

}  // namespace warptune::gpu
