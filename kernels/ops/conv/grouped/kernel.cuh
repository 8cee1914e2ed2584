// A correlation of groups of 8, 16 or 32 channels on the tensor cores.
#pragma once

#include "kernels/ops/conv/grouped/tile.cuh"

namespace warptune::gpu {

template <class C>
struct GroupedCorrelation : GroupedTile<C> {
  using Tile = GroupedTile<C>;
  static constexpr int kRuns = Tile::kRuns;

  /// This lane's two weights of each run, for the warp's 8 outputs.
  static void load_weights(u32 (&weights)[kRuns + 1], const WindowView& filter, u32 first_output) {
    const u32 output = first_output + lane_index() / 4;
    const u16* from = static_cast<const u16*>(filter.data) + output / C::kGroupChannels * filter.batch_stride +
                      output % C::kGroupChannels * filter.outer_steps[3] + lane_index() % 4 * 2 * filter.inner_steps[0];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const u16* pair = from + Tile::term_of(run).dot(filter.inner_steps);
      weights[run] = pair[0] | u32{pair[filter.inner_steps[0]]} << 16;
    }
    weights[kRuns] = 0;
  }

  /// The 16 pixels of the tile from `first` on.
  static void multiply(f32 (&sums)[4], const u32 (&weights)[kRuns + 1], u32 first, u32 group_address) {
    const u32 pixel = min(first + lane_index() % 16, C::kTileP * C::kTileQ - 1);
    const u32 address = group_address + Tile::offset_of_window(pixel);
#pragma unroll
    for (int run = 0; run < kRuns; run += 2) {
      u32 inputs[4];
      load_matrices<false>(inputs, address + (lane_index() < 16 ? Tile::offset_of(run) : Tile::offset_of(run + 1)));
      if (run + 1 == kRuns) inputs[2] = inputs[3] = 0;
      mma<typename C::Element>(sums, inputs, weights[run], weights[run + 1]);
    }
  }
};

template <class C, class Formula>
void grouped_conv(const GroupedArguments& args) {
  using Tile = GroupedCorrelation<C>;
  const u32 tile = args.slabs.divide(blockIdx.x),
            first_channel = (blockIdx.x - tile * args.slabs.value) * kGroupedChannels;
  const Digits corner = tile_corner<C>(args.tiles, tile);
  const u32 own_channel = 8 * warp_index(), output = first_channel + own_channel;
  const bool has_work = output < args.channels;
  wait_for_previous_kernel();
  let_next_kernel_start();

  u32 weights[Tile::kRuns + 1];
  Tile::load_input(args, corner, first_channel, shared_base());
  commit_copies();
  if (has_work) Tile::load_weights(weights, args.other, output);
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
