// Grouped products on any GPU from sm_80 on, at any strides: straight from global memory into mma.sync.
//
// A tile has kStrips strips of 16 outputs, for 8 * kGroups rows. The block's warps take the sum's panels of 128 terms
// in turn, and then add up their parts in a fixed order.
#pragma once

#include "kernels/ops/experts/finishing.cuh"
#include "kernels/ops/experts/portable/arguments.h"
#include "kernels/ops/packed/global_memory.cuh"
#include "kernels/ops/packed/panel.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

/// A lane's pairs of 16-bit terms from one row of a panel, in mma.sync's order. Those from `end` on are zero.
template <bool kHasPairs>
void load_terms(u32 (&pairs)[16], const u16* row, i64 stride, u32 first, u32 end) {
  const u16* from = row + (first + lane_index() % 4 * 2) * stride;
#pragma unroll
  for (u32 n = 0; n < 16; ++n, from += 8 * stride) {
    const u32 term = first + 8 * n + lane_index() % 4 * 2;
    if constexpr (kHasPairs) {
      load_if(&pairs[n], reinterpret_cast<const u32*>(row + term), term < end);
    } else {
      u32 low, high;
      asm volatile("" : "+l"(from));  // Otherwise all the offsets are computed ahead, and fill the registers.
      load_if(&low, from, term < end);
      load_if(&high, from + stride, term + 1 < end);
      pairs[n] = low | high << 16;
    }
  }
}

/// A panel of one strip of an expert's weights.
template <class C, bool kIsPacked = C::kIsPacked>
struct WeightPanel {
  void load(const View& weights, u32 expert, u32 first_output, u32 outputs, u32 first, u32 end) {
#pragma unroll
    for (u32 half = 0; half < 2; ++half) {
      const u32 output = min(first_output + 8 * half + lane_index() / 4, outputs - 1);
      load_terms<C::kWeightsHavePairs>(pairs[half], element_at<u16>(weights, expert, output, 0), weights.column_stride,
                                       first, end);
    }
  }
  u32 fragment(int slice, int n) const { return pairs[n % 2][2 * slice + n / 2]; }

  u32 pairs[2][16];
};

template <class C>
struct WeightPanel<C, true> : Panel<C::kFormat> {
  void load(const View& weights, u32 expert, u32 first_output, u32 outputs, u32 first, u32) {
    const u32 strip = min(first_output, outputs - 1) / 16;
    Panel<C::kFormat>::load(GlobalMemory{element_at<u8>(weights, expert, strip, i64{first / 128} * C::kFormat.bytes)});
  }
  u32 fragment(int slice, int n) const {
    if constexpr (C::kIsRounded) return this->template unscaled<f16>(slice, n);
    u32 all[4];
    this->template unpack<typename C::Element>(all, slice);
    return all[n];
  }
};

/// A panel of one token. Rounded activations become f16.
template <class C>
struct TokenPanel {
  void load(const Tokens& tokens, u32 token, u32 first, u32 end) {
    const bool exists = token != kNoToken;
    if constexpr (C::kIsRounded) {
      const u32* words =
          reinterpret_cast<const u32*>(element_at<u8>(tokens.values, 0, token, first)) + lane_index() % 4 * 4;
#pragma unroll
      for (u32 n = 0; n < 16; ++n)
        pairs[n] = exact_pair<CodeType::kE4m3, f16>(exists ? words[n / 8 * 16 + n / 2 % 4] : 0, n % 2, 0);
      scale = exists ? tokens.scales[u64{first / 128} * tokens.scales_pitch + token] : 0;
    } else {
      load_terms<C::kTokensHavePairs>(pairs, element_at<u16>(tokens.values, 0, token, 0), tokens.values.column_stride,
                                      first, exists ? end : 0);
    }
  }

  u32 pairs[16];
  f32 scale;
};

template <class C>
void add_product(f32 (&sums)[4], const WeightPanel<C>& weights, const TokenPanel<C>& tokens) {
  using T = typename Conditional<C::kIsRounded, f16, typename C::Element>::Type;
  f32 partial[4] = {};
#pragma unroll
  for (int slice = 0; slice < 8; ++slice) {
    const u32 fragment[] = {weights.fragment(slice, 0), weights.fragment(slice, 1), weights.fragment(slice, 2),
                            weights.fragment(slice, 3)};
    mma<T>(C::kIsRounded ? partial : sums, fragment, tokens.pairs[2 * slice], tokens.pairs[2 * slice + 1]);
  }
  if constexpr (C::kIsRounded) {
#pragma unroll
    for (int n = 0; n < 4; ++n) {  // A lane loads the token lane / 4, and has the sums of two others.
      const f32 of_token = __shfl_sync(~0U, tokens.scale, 4 * (lane_index() % 4 * 2 + n % 2));
      sums[n] += partial[n] * (of_token * weights.scale(0, n / 2));
    }
  }
}

/// Computes and stores a tile, whose sums run from `first_term` to `end_term`. The whole block calls this.
template <class C, class EpilogueOp>
void compute_portable_tile(const PortableExpertsArguments& args, const ExpertTile& tile, u32 first_term, u32 end_term) {
  constexpr u32 kOutputs = 16 * C::kStrips, kRows = 8 * C::kGroups;
  constexpr int kPanels = C::kProducts * C::kStrips;
  const u32 warp = warp_index(), lane = lane_index();
  u32 own_tokens[C::kGroups];
#pragma unroll
  for (int group = 0; group < C::kGroups; ++group) {
    const int row = 8 * group + lane / 4;
    own_tokens[group] = row < tile.rows ? token_of(args.grouped.tokens, tile.first_row + row) : kNoToken;
  }

  f32 sums[kPanels][C::kGroups][4] = {};
#pragma unroll 1
  for (u32 first = first_term + 128 * warp; first < end_term; first += 128 * C::kWarps) {
    WeightPanel<C> weights[kPanels];
#pragma unroll
    for (int n = 0; n < kPanels; ++n) {
      weights[n].load(args.weights[n / C::kStrips], tile.expert, tile.first_output + n % C::kStrips * 16,
                      args.epilogue.rows, first, end_term);
    }
#pragma unroll
    for (int group = 0; group < C::kGroups; ++group) {
      TokenPanel<C> tokens;
      tokens.load(args.grouped.tokens, own_tokens[group], first, end_term);
#pragma unroll
      for (int n = 0; n < kPanels; ++n) add_product<C>(sums[n][group], weights[n], tokens);
    }
  }

  __shared__ f32 warp_sums[C::kWarps][kRows][16 * kPanels + 4];
  __syncthreads();  // The tile before has been read.
#pragma unroll
  for (int n = 0; n < kPanels * C::kGroups * 4; ++n) {
    const int panel = n / 4 / C::kGroups, group = n / 4 % C::kGroups, e = n % 4;
    warp_sums[warp][8 * group + lane % 4 * 2 + e % 2][16 * panel + e / 2 * 8 + lane / 4] = sums[panel][group][e];
  }
  __syncthreads();
#pragma unroll 1
  for (int item = threadIdx.x; item < tile.rows * static_cast<int>(kOutputs); item += 32 * C::kWarps) {
    const u32 output = item % kOutputs, row = item / kOutputs;
    const Corner place{C::kAlongK ? tile.expert : 0, tile.first_output + output, tile.first_row + row};
    if (place.row >= args.epilogue.rows) continue;
    f32 totals[2] = {};
#pragma unroll
    for (int product = 0; product < C::kProducts; ++product) {
#pragma unroll
      for (int other = 0; other < C::kWarps; ++other)
        totals[product] += warp_sums[other][row][product * kOutputs + output];
      totals[product] = ExpertAffine<C>(args.grouped, product, tile.expert, place.row)(totals[product]);
    }
    const auto value = EpilogueOp::value(ElementContext<EpilogueOp, f32>{args.epilogue, place, totals[0], totals[1]});
    *OutputRow<EpilogueOp>(args.epilogue, args.epilogue.output, place).at(0) =
        narrow<typename EpilogueOp::Output>(value, value)[0];
  }
}

template <class C, class EpilogueOp>
void portable_experts(const PortableExpertsArguments& args) {
  constexpr u32 kOutputs = 16 * C::kStrips, kRows = 8 * C::kGroups;
  const ExpertArguments& grouped = args.grouped;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if constexpr (C::kAlongK) {
    const u32 along_rows = grouped.output_tiles.divide(blockIdx.x), expert = args.row_tiles.divide(along_rows);
    const u32 first_row = (along_rows - expert * args.row_tiles.value) * kRows;
    const ExpertTile tile{expert, (blockIdx.x - along_rows * grouped.output_tiles.value) * kOutputs, first_row,
                          static_cast<int>(min(kRows, args.epilogue.columns - first_row))};
    compute_portable_tile<C, EpilogueOp>(args, tile, end_of(grouped.groups, expert - 1),
                                         end_of(grouped.groups, expert));
  } else {
    using Tiles = GroupTiles<kOutputs, kRows, kRows>;
    Tiles::fill_table(grouped.groups, shared_base());
    __syncthreads();
    const Tiles tiles(grouped, shared_base());
    for (u32 number = blockIdx.x; number < tiles.count(); number += gridDim.x)
      compute_portable_tile<C, EpilogueOp>(args, tiles[number], 0, grouped.tokens.depth);
    fill_rest<EpilogueOp>(grouped, args.epilogue, 32 * C::kWarps);
  }
}

}  // namespace warptune::gpu
