// A correlation of groups of 8, 16 or 32 channels on the tensor cores. A tile's input is loaded once, with its border,
// and each tap reads it from shared memory at a shift.
#pragma once

#include "kernels/conv/grouped/arguments.h"
#include "kernels/conv/pixel.cuh"
#include "kernels/device/mma_sync.cuh"

namespace warptune::gpu {

template <class C>
struct GroupedTile {
  using T = typename C::Element;
  static constexpr int kHeight = (C::kTileP - 1) * C::kStrideP + (C::kTapsP - 1) * C::kDilationP + 1;
  static constexpr int kWidth = (C::kTileQ - 1) * C::kStrideQ + (C::kTapsQ - 1) * C::kDilationQ + 1;
  /// K goes in runs of 8 channels of one tap, two runs to an instruction.
  static constexpr int kRunsPerTap = C::kGroupChannels / 8;
  static constexpr int kRuns = C::kTapsP * C::kTapsQ * kRunsPerTap;

  static Digits term_of(u32 run) {
    const u32 tap = run / kRunsPerTap;
    return {{run % kRunsPerTap * 8, tap % C::kTapsQ, tap / C::kTapsQ, 0}};
  }

  static u32 offset_of(int run) {
    const Digits term = term_of(min(run, kRuns - 1));
    return (term.of[2] * C::kDilationP * kWidth + term.of[1] * C::kDilationQ) * kGroupedPitch + 2 * term.of[0];
  }

  static void load_input(const GroupedArguments& args, const Digits& corner, u32 first_channel) {
    const WindowView& view = args.input;
    const u32 piece = threadIdx.x % 8, channel = first_channel + 8 * piece;
    const T* from = static_cast<const T*>(view.data) + corner.dot(view.outer_steps) + channel;
    const bool exists = channel < args.epilogue.columns && view.holds(2, corner, {});
    const u32 top = view.bounds[1].lower + corner.of[1] * C::kStrideP,
              left = view.bounds[0].lower + corner.of[0] * C::kStrideQ;
#pragma unroll 4
    for (u32 pixel = threadIdx.x / 8; pixel < kHeight * kWidth; pixel += kGroupedThreads / 8) {
      const u32 y = pixel / kWidth, x = pixel % kWidth;
      copy_async<16>(shared_base() + pixel * kGroupedPitch + 16 * piece,
                     from + y * args.row_stride + x * args.column_stride,
                     exists && top + y < view.bounds[1].size && left + x < view.bounds[0].size);
    }
    commit_copies();
  }

  /// This lane's two weights of each run, for the warp's 8 outputs.
  static void load_weights(u32 (&weights)[kRuns + 1], const WindowView& filter, u32 first_output) {
    const u32 output = first_output + lane_index() / 4;
    const u16* from = static_cast<const u16*>(filter.data) + output / C::kGroupChannels * filter.batch_stride +
                      output % C::kGroupChannels * filter.outer_steps[3] + lane_index() % 4 * 2 * filter.inner_steps[0];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const u16* pair = from + term_of(run).dot(filter.inner_steps);
      weights[run] = pair[0] | u32{pair[filter.inner_steps[0]]} << 16;
    }
    weights[kRuns] = 0;
  }

  /// The 16 pixels of the tile from `first` on.
  static void multiply(f32 (&sums)[4], const u32 (&weights)[kRuns + 1], u32 first, u32 group_address) {
    const u32 pixel = min(first + lane_index() % 16, C::kTileP * C::kTileQ - 1);
    const u32 address =
        group_address + (pixel / C::kTileQ * C::kStrideP * kWidth + pixel % C::kTileQ * C::kStrideQ) * kGroupedPitch;
#pragma unroll
    for (int run = 0; run < kRuns; run += 2) {
      u32 inputs[4];
      load_matrices<false>(inputs, address + (lane_index() < 16 ? offset_of(run) : offset_of(run + 1)));
      if (run + 1 == kRuns) inputs[2] = inputs[3] = 0;
      mma<T>(sums, inputs, weights[run], weights[run + 1]);
    }
  }
};

template <class C, class Formula>
void grouped_conv(const GroupedArguments& args) {
  using Tile = GroupedTile<C>;
  const u32 tile = args.slabs.divide(blockIdx.x),
            first_channel = (blockIdx.x - tile * args.slabs.value) * kGroupedChannels;
  const Digits corner = tile_corner<C>(args.tiles, tile);
  const u32 own_channel = 8 * warp_index(), output = first_channel + own_channel;
  const bool has_work = output < args.epilogue.columns;
  wait_for_previous_kernel();
  let_next_kernel_start();

  u32 weights[Tile::kRuns + 1];
  Tile::load_input(args, corner, first_channel);
  if (has_work) Tile::load_weights(weights, args.filter, output);
  wait_for_copies<0>();
  __syncthreads();
  if (!has_work) return;

  const u32 first_row =
      ((corner.of[3] * args.depth + corner.of[2]) * args.height + corner.of[1]) * args.width + corner.of[0];
#pragma unroll 2
  for (u32 first = 0; first < C::kTileP * C::kTileQ; first += 16) {
    f32 sums[4] = {};
    Tile::multiply(sums, weights, first, shared_base() + 2 * (own_channel - own_channel % C::kGroupChannels));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 pixel = first + 8 * half + lane_index() / 4, p = pixel / C::kTileQ, q = pixel % C::kTileQ;
      if (p < C::kTileP && corner.of[1] + p < args.height && corner.of[0] + q < args.width) {
        const Corner place{0, first_row + p * args.width + q, output + lane_index() % 4 * 2};
        store_pixel<Formula, Formula::kOutputColumns == Along::kAlignedPairs>(args.epilogue, place,
                                                                              {sums[2 * half], sums[2 * half + 1]});
      }
    }
  }
}

}  // namespace warptune::gpu
