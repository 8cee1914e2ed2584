// A correlation of groups of 8, 16 or 32 channels on the tensor cores.
#pragma once

#include "kernels/ops/conv/grouped/tile.cuh"

namespace warptune::gpu {

template <class C>
struct GroupedCorrelation : GroupedTile<C> {
  using Tile = GroupedTile<C>;
  static constexpr int kChunks = Tile::kChunks;

  /// Loads the weights of the warp's 8 outputs as right operands, one register for each chunk.
  static void load_weights(u32 (&weights)[kChunks + 1], const WindowView& filter, u32 first_output) {
    const u32 output = first_output + LaneFragment::row();
    const u16* from = static_cast<const u16*>(filter.data) + output / C::kGroupChannels * filter.batch_stride +
                      output % C::kGroupChannels * filter.outer_steps[3] +
                      LaneFragment::column() * filter.inner_steps[0];
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const u16* pair = from + Tile::position_of(chunk).dot(filter.inner_steps);
      weights[chunk] = pair[0] | u32{pair[filter.inner_steps[0]]} << 16;
    }
    weights[kChunks] = 0;
  }

  /// Accumulates the 16 pixels of the tile that start at `first`.
  static void multiply(f32 (&accumulators)[4], const u32 (&weights)[kChunks + 1], u32 first, u32 group_address) {
    const u32 pixel = min(first + LdmatrixLane::row(), C::kTileP * C::kTileQ - 1);
    const u32 address = group_address + Tile::offset_of_window(pixel);
#pragma unroll
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      u32 inputs[4];
      load_matrices<false>(inputs, address + (lane_index() < 16 ? Tile::offset_of(chunk) : Tile::offset_of(chunk + 1)));
      if (chunk + 1 == kChunks) inputs[2] = inputs[3] = 0;
      mma<typename C::Element>(accumulators, inputs, weights[chunk], weights[chunk + 1]);
    }
  }
};

template <class C, class EpilogueOp>
void grouped_conv(const GroupedArguments& args) {
  using Tile = GroupedCorrelation<C>;
  const u32 tile = args.slabs.divide(blockIdx.x),
            first_channel = (blockIdx.x - tile * args.slabs.value) * kGroupedChannels;
  const Digits corner = tile_corner<C>(args.tiles, tile);
  const u32 warp_channel = 8 * warp_index(), output = first_channel + warp_channel;
  const bool has_work = output < args.channels;
  wait_for_previous_kernel();
  let_next_kernel_start();

  u32 weights[Tile::kChunks + 1];
  Tile::load_input(args, corner, first_channel, shared_base());
  commit_copies();
  if (has_work) Tile::load_weights(weights, args.other, output);
  wait_for_copies<0>();
  __syncthreads();
  if (!has_work) return;

  const u32 first_pixel = output_pixel_index(args, corner);
#pragma unroll 2
  for (u32 first = 0; first < C::kTileP * C::kTileQ; first += 16) {
    f32 accumulators[4] = {};
    Tile::multiply(accumulators, weights, first, shared_base() + 2 * (warp_channel - warp_channel % C::kGroupChannels));
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const u32 pixel = first + LaneFragment::row(half), p = pixel / C::kTileQ, q = pixel % C::kTileQ;
      if (p < C::kTileP && corner.of[1] + p < args.height && corner.of[0] + q < args.width) {
        const Corner place{0, first_pixel + p * args.width + q, output + LaneFragment::column()};
        store_pixel<EpilogueOp, EpilogueOp::kOutputColumns == Along::kAlignedPairs>(
            args.epilogue, place, {accumulators[2 * half], accumulators[2 * half + 1]});
      }
    }
  }
}

}  // namespace warptune::gpu
