// Packed weights times few tokens, on any GPU from sm_80 on: straight from global memory into mma.sync.
//
// A block computes kStrips strips for 8 * kGroups tokens. Its warps take the panels of those strips in turn, and then
// add up their sums in a fixed order.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/packed/global_memory.cuh"
#include "kernels/ops/packed/panel.cuh"
#include "kernels/ops/packed/portable/arguments.h"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

/// The right operands of a panel's slices, for this lane's token of a group of 8. Rounded activations become f16.
template <class C>
void load_activations(u32 (&fragments)[8][2], const PortablePackedArguments& args, u32 token, u32 panel) {
  using T = typename Conditional<C::kIsRounded, u8, typename C::Element>::Type;
  const T* row = element_at<T>(args.activations, 0, min(token, args.epilogue.columns - 1), 0);
  const u32 first = 128 * panel + lane_index() % 4 * (C::kIsRounded ? 16 : 2);
  const u32* words = reinterpret_cast<const u32*>(row + first);
#pragma unroll
  for (u32 n = 0; n < 16; ++n) {
    u32& fragment = fragments[n / 2][n % 2];
    const u32 input = first + 8 * n;
    if constexpr (C::kIsRounded) {
      fragment = exact_pair<CodeType::kE4m3, f16>(words[n / 8 * 16 + n / 2 % 4], n % 2, 0);
    } else if constexpr (C::kHasPairs) {
      fragment = C::kHasWholePanels || input < args.depth ? words[4 * n] : 0;
    } else {
      u32 low, high;
      load_if(&low, row + input * args.activations.column_stride, input < args.depth);
      load_if(&high, row + (input + 1) * args.activations.column_stride, input + 1 < args.depth);
      fragment = low | high << 16;
    }
  }
}

template <class C>
using PackedSums = f32[C::kStrips][C::kGroups][4];

template <class C>
void add_panels(PackedSums<C>& sums, const Panel<C::kFormat> (&panels)[C::kStrips], const PortablePackedArguments& args,
                u32 first_token, u32 number) {
  using T = typename Conditional<C::kIsRounded, f16, typename C::Element>::Type;
  u32 activations[C::kGroups][8][2];
#pragma unroll
  for (int group = 0; group < C::kGroups; ++group)
    load_activations<C>(activations[group], args, first_token + 8 * group + lane_index() / 4, number);
#pragma unroll
  for (int strip = 0; strip < C::kStrips; ++strip) {
    f32 partial[C::kGroups][4] = {};
#pragma unroll
    for (int slice = 0; slice < 8; ++slice) {
      u32 fragment[4];
      if constexpr (C::kIsRounded) {
#pragma unroll
        for (int n = 0; n < 4; ++n) fragment[n] = panels[strip].template unscaled<T>(slice, n);
      } else {
        panels[strip].template unpack<T>(fragment, slice);
      }
#pragma unroll
      for (int group = 0; group < C::kGroups; ++group) {
        mma<T>(C::kIsRounded ? partial[group] : sums[strip][group], fragment, activations[group][slice][0],
               activations[group][slice][1]);
      }
    }
    if constexpr (C::kIsRounded) {
#pragma unroll
      for (int n = 0; n < 4 * C::kGroups; ++n) {
        const u32 token = min(first_token + n / 4 * 8 + lane_index() % 4 * 2 + n % 2, args.epilogue.columns - 1);
        const f32 of_token = args.scales[u64{number} * args.scales_pitch + token];
        sums[strip][n / 4][n % 4] += partial[n / 4][n % 4] * (of_token * panels[strip].scale(0, n / 2 % 2));
      }
    }
  }
}

template <class C, class EpilogueOp>
void portable_packed(const PortablePackedArguments& args) {
  const u32 row_tile = args.column_tiles.divide(blockIdx.x), warp = warp_index();
  const Corner corner{0, row_tile * 16 * C::kStrips,
                      (blockIdx.x - row_tile * args.column_tiles.value) * 8 * C::kGroups};
  const auto load = [&](Panel<C::kFormat>(&panels)[C::kStrips], u32 number) {
    if (number >= args.panels) return;
#pragma unroll
    for (u32 n = 0; n < C::kStrips; ++n) {
      const u64 strip = min(row_tile * C::kStrips + n, args.strips - 1);
      panels[n].load(GlobalMemory{args.weights + (strip * args.panels + number) * C::kFormat.bytes});
    }
  };
  wait_for_previous_kernel();
  let_next_kernel_start();

  // Each set of panels is loaded again as soon as it has been multiplied, so kStages - 1 are always under way.
  Panel<C::kFormat> stages[C::kStages][C::kStrips];
  PackedSums<C> sums = {};
#pragma unroll
  for (u32 stage = 0; stage < C::kStages; ++stage) load(stages[stage], warp + stage * C::kWarps);
#pragma unroll 1
  for (u32 first = warp; first < args.panels; first += C::kStages * C::kWarps) {
#pragma unroll
    for (u32 stage = 0; stage < C::kStages; ++stage) {
      const u32 number = first + stage * C::kWarps;
      if (number >= args.panels) break;
      add_panels<C>(sums, stages[stage], args, corner.column, number);
      load(stages[stage], number + C::kStages * C::kWarps);
    }
  }

  constexpr u32 kRows = 16 * C::kStrips, kColumns = 8 * C::kGroups;
  __shared__ f32 warp_sums[C::kWarps][kColumns][kRows + 4];
#pragma unroll
  for (int n = 0; n < C::kStrips * C::kGroups * 4; ++n) {
    const int strip = n / 4 / C::kGroups, group = n / 4 % C::kGroups, e = n % 4;
    warp_sums[warp][8 * group + lane_index() % 4 * 2 + e % 2][16 * strip + e / 2 * 8 + lane_index() / 4] =
        sums[strip][group][e];
  }
  __syncthreads();
#pragma unroll 1
  for (u32 item = threadIdx.x; item < kRows * kColumns; item += 32 * C::kWarps) {
    const u32 row = item % kRows, column = item / kRows;
    if (corner.column + column >= args.epilogue.columns) break;
    f32 total = 0;
#pragma unroll
    for (int other = 0; other < C::kWarps; ++other) total += warp_sums[other][column][row];
    store_element<EpilogueOp>(args.epilogue, corner.moved(row, column), total);
  }
}

}  // namespace warptune::gpu
