// The weight gradient of groups of 8, 16 or 32 channels on the tensor cores.
//
// A block accumulates the gradient of one slab of outputs over many tiles, and loads each tile while it multiplies the
// previous one. One mma.sync computes two chunks of the window by 8 outputs, and its K runs over 16 pixels.
#pragma once

#include "kernels/ops/conv/grouped/tile.cuh"
#include "kernels/ops/conv/total/kernel.cuh"

namespace warptune::gpu {

template <class C>
struct GroupedGradient : GroupedTile<C> {
  using Tile = GroupedTile<C>;
  static constexpr int kPairs = (Tile::kChunks + 1) / 2;
  static constexpr u32 kPixels = (C::kTileP * C::kTileQ + 31) / 32 * 32;
  // Shared memory holds 16 bytes of zeros, then two stages: the input's tile, and y's.
  static constexpr u32 kInputBytes = Tile::kHeight * Tile::kWidth * kGroupedPitch;
  static u32 stage_at(u32 iteration) {
    return shared_base() + 16 + iteration % 2 * (kInputBytes + kPixels * kGroupedPitch);
  }

  static bool is_in_image(const GroupedArguments& args, const Digits& corner, u32 pixel) {
    const u32 p = pixel / C::kTileQ, q = pixel % C::kTileQ;
    return p < C::kTileP && corner.of[1] + p < args.height && corner.of[0] + q < args.width;
  }

  static void load(const GroupedArguments& args, u32 tile, u32 first_channel, u32 stage) {
    const Digits corner = tile_corner<C>(args.tiles, tile);
    Tile::load_input(args, corner, first_channel, stage);
    const WindowView& y = args.other;
    const u32 vector = threadIdx.x % 8, channel = first_channel + 8 * vector;
    const u16* from = static_cast<const u16*>(y.data) + corner.dot(y.outer_steps) + channel;
#pragma unroll 4
    for (u32 pixel = threadIdx.x / 8; pixel < kPixels; pixel += kGroupedThreads / 8) {
      copy_async<16>(stage + kInputBytes + pixel * kGroupedPitch + 16 * vector,
                     from + Digits{{pixel % C::kTileQ, pixel / C::kTileQ}}.dot(y.outer_steps),
                     channel < args.channels && is_in_image(args, corner, pixel));
    }
  }

  /// `warp_channel` is the warp's first output within the slab.
  static void multiply(f32 (&accumulators)[kPairs][4], const GroupedArguments& args, u32 tile, u32 stage,
                       u32 warp_channel) {
    const Digits corner = tile_corner<C>(args.tiles, tile);
    const u32 lane = lane_index(), group = stage + 2 * (warp_channel - warp_channel % C::kGroupChannels);
#pragma unroll 1
    for (u32 first = 0; first < kPixels; first += 32) {
      u32 gradients[4];
      load_matrices<true>(gradients, stage + kInputBytes + (first + lane) * kGroupedPitch + 2 * warp_channel);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        // A pixel outside the image reads zeros. Its window could hold an infinity, and infinity times 0 is NaN.
        const u32 pixel = first + 16 * half + lane % 8 + lane / 16 * 8;
        const bool is_inside = is_in_image(args, corner, pixel);
        const u32 window = group + Tile::offset_of_window(pixel);
#pragma unroll
        for (int pair = 0; pair < kPairs; ++pair) {
          const u32 chunk = lane / 8 % 2 == 0 ? Tile::offset_of(2 * pair) : Tile::offset_of(2 * pair + 1);
          u32 inputs[4];
          load_matrices<true>(inputs, is_inside ? window + chunk : shared_base());
          mma<typename C::Element>(accumulators[pair], inputs, gradients[2 * half], gradients[2 * half + 1]);
        }
      }
    }
  }
};

template <class C, class EpilogueOp>
void grouped_gradient(const GroupedArguments& args) {
  using Tile = GroupedGradient<C>;
  const u32 worker = args.slabs.divide(blockIdx.x),
            first_channel = (blockIdx.x - worker * args.slabs.value) * kGroupedChannels;
  const u32 warp_channel = 8 * warp_index();
  if (threadIdx.x == 0) shared_at<uint4>(shared_base()) = {};
  wait_for_previous_kernel();
  let_next_kernel_start();

  f32 accumulators[Tile::kPairs][4] = {};
  Tile::load(args, worker, first_channel, Tile::stage_at(0));
  commit_copies();
#pragma unroll 1
  for (u32 tile = worker, iteration = 0; tile < args.tile_count; tile += args.workers, ++iteration) {
    wait_for_copies<0>();
    __syncthreads();  // This tile has arrived, and all warps have read the previous one.
    if (tile + args.workers < args.tile_count)
      Tile::load(args, tile + args.workers, first_channel, Tile::stage_at(iteration + 1));
    commit_copies();
    Tile::multiply(accumulators, args, tile, Tile::stage_at(iteration), warp_channel);
  }

  const u32 output = first_channel + warp_channel + LaneFragment::column();
  if (output >= args.channels) return;
  f32* to = args.partial_sums + (u64{worker} * args.channels + output) * 8 * Tile::kChunks + LaneFragment::row();
#pragma unroll
  for (int chunk = 0; chunk < Tile::kChunks; ++chunk) {
    to[8 * chunk] = accumulators[chunk / 2][chunk % 2 * 2];
    to[8 * (Tile::kChunks + chunk)] = accumulators[chunk / 2][chunk % 2 * 2 + 1];
  }
}

template <class C, class EpilogueOp>
void grouped_gradient_total(const GroupedArguments& args) {
  constexpr u32 kWeights = 8 * GroupedTile<C>::kChunks;
  reduce_partial_sums<EpilogueOp>(args.epilogue, args.partial_sums, args.workers, args.channels * kWeights,
                                  [](u32 item) { return Corner{0, item / kWeights, item % kWeights}; });
}

}  // namespace warptune::gpu
