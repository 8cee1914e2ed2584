// One warp adds a stage to its sums: kBlocks blocks of 16 rows by kGroups groups of 8 columns, four sums a lane in
// each.
#pragma once

#include "kernels/device/grid.cuh"
#include "kernels/device/mma_sync.cuh"
#include "kernels/gemm/portable/arguments.h"
#include "kernels/gemm/portable/loader.cuh"

namespace warptune::gpu {

/// 16 rows by 32 bytes of K. Register r has rows 8*(r%2) on, and the half r/2 of K.
template <class Tile>
void load_fragment(u32 (&r)[4], Tile tile, u32 row, u32 k) {
  using T = typename Tile::Element;
  constexpr u32 kHalfDepth = 16 / sizeof(T);
  const u32 lane = lane_index();
  if constexpr (Tile::kIsKMajor) {
    load_matrices<false>(r, tile.from(lane % 16, lane / 16 * kHalfDepth).address(row, k));
  } else if constexpr (sizeof(T) == 2) {
    load_matrices<true>(r, tile.from(lane & 8, lane % 8 + lane / 16 * kHalfDepth).address(row, k));
  } else {
    static_assert(kSame<T, f32>, "8-bit tiles lie along K");
#pragma unroll
    for (int i = 0; i < 4; ++i) r[i] = __float_as_uint(tile.from(lane / 4, lane % 4).at(row + i % 2 * 8, k + i / 2 * 4));
  }
  if constexpr (kSame<T, f32>) {
#pragma unroll
    for (u32& bits : r) bits = round_to_tf32(bits);
  }
}

/// Half of a fragment of 8-bit floats, as f16. Both operands permute K alike, which leaves the product alone.
template <class T>
void expand_fragment(u32 (&wide)[4], const u32 (&r)[4], int half) {
#pragma unroll
  for (int i = 0; i < 4; ++i) wide[i] = to_f16_pair(Pair<T>{static_cast<u16>(r[2 * half + i % 2] >> i / 2 * 16)});
}

template <int kBlocks, int kGroups, class Sum, class Left, class Right, class Meanwhile>
void multiply_on_tensor_cores(Sum* sums, Left left, Right right, Meanwhile meanwhile) {
  using T = typename Left::Element;
  const auto multiply_pair = []<class E>(E, Sum* d, const u32(&a)[4], const u32(&b)[4]) {
    mma<E>(d, a, b[0], b[2]);
    mma<E>(d + 4, a, b[1], b[3]);
  };
#pragma unroll
  for (int k = 0; k < Left::kTileDepth; k += 32 / sizeof(T)) {
    u32 a[kBlocks][4], b[kGroups / 2][4];
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) load_fragment(a[block], left, 16 * block, k);
#pragma unroll
    for (int pair = 0; pair < kGroups / 2; ++pair) load_fragment(b[pair], right, 16 * pair, k);
#pragma unroll
    for (int n = 0; n < kBlocks * kGroups / 2; ++n) {
      const int block = n / (kGroups / 2), pair = n % (kGroups / 2);
      if constexpr (sizeof(T) == 1 && !kIsInteger<T>) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          u32 wide_a[4], wide_b[4];
          expand_fragment<T>(wide_a, a[block], half);
          expand_fragment<typename Right::Element>(wide_b, b[pair], half);
          multiply_pair(f16{}, sums + 8 * n, wide_a, wide_b);
        }
      } else {
        multiply_pair(T{}, sums + 8 * n, a[block], b[pair]);
      }
    }
    if (k == 0) meanwhile();
  }
}

template <int kBlocks, int kGroups, class Left, class Right, class Meanwhile>
void multiply_on_f64_cores(f64* sums, Left left, Right right, Meanwhile meanwhile) {
  left = left.from(lane_index() / 4, lane_index() % 4);
  right = right.from(lane_index() / 4, lane_index() % 4);
#pragma unroll
  for (int k = 0; k < Left::kTileDepth; k += 8) {
    f64 a[kBlocks][4];
#pragma unroll
    for (int n = 0; n < 4 * kBlocks; ++n) a[n / 4][n % 4] = left.at(n / 4 * 16 + n % 2 * 8, k + n % 4 / 2 * 4);
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const f64 b[2] = {right.at(8 * group, k), right.at(8 * group, k + 4)};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) mma_f64(sums + 4 * (block * kGroups + group), a[block], b);
    }
    if (k == 0) meanwhile();
  }
}

/// Four values along K.
template <class Tile>
float4 load_quad(Tile tile, u32 row) {
  if constexpr (Tile::kIsKMajor) return tile.template at<float4>(row, 0);
  return {tile.at(row, 0), tile.at(row, 1), tile.at(row, 2), tile.at(row, 3)};
}

template <int kBlocks, int kGroups, class Left, class Right>
void multiply_by_fma(f32* sums, Left left, Right right) {
#pragma unroll 2
  for (int k = 0; k < Left::kTileDepth; k += 4) {
    float4 a[2 * kBlocks];
#pragma unroll
    for (int r = 0; r < 2 * kBlocks; ++r) a[r] = load_quad(left.from(lane_index() / 4, k), 8 * r);
#pragma unroll
    for (int c = 0; c < 2 * kGroups; ++c) {
      const float4 b = load_quad(right.from(lane_index() % 4 * 2, k), c / 2 * 8 + c % 2);
#pragma unroll
      for (int r = 0; r < 2 * kBlocks; ++r) {
        f32& sum = sums[4 * (r / 2 * kGroups + c / 2) + r % 2 * 2 + c % 2];
        sum = fmaf(a[r].w, b.w, fmaf(a[r].z, b.z, fmaf(a[r].y, b.y, fmaf(a[r].x, b.x, sum))));
      }
    }
  }
}

/// `meanwhile` is called once, when the tensor cores have work to go on with.
template <Multiplier kUnit, int kBlocks, int kGroups, class Sum, class Left, class Right, class Meanwhile>
void multiply(Sum* sums, Left left, Right right, Meanwhile meanwhile) {
  if constexpr (kUnit == Multiplier::kTensorCores) {
    multiply_on_tensor_cores<kBlocks, kGroups>(sums, left, right, meanwhile);
  } else if constexpr (kUnit == Multiplier::kF64Cores) {
    multiply_on_f64_cores<kBlocks, kGroups>(sums, left, right, meanwhile);
  } else {
    meanwhile();
    multiply_by_fma<kBlocks, kGroups>(sums, left, right);
  }
}

}  // namespace warptune::gpu
