// A block's tiles of input, each loaded once with its border by TMA, several ahead.
//
// There is no producer: the last warp to finish with a stage starts its next load, so no warp waits for another.
// A dynamic ring takes its first tiles in a fixed order, and each further one from a counter.
#pragma once

#include "kernels/ops/conv/pixel.cuh"
#include "kernels/ops/conv/ring/arguments.h"
#include "kernels/ptx/tma.cuh"

namespace warptune::gpu {

/// Where a tile lies in the output.
struct OutputTile {
  u32 first_row;  ///< Of the output as a matrix of pixels.
  u32 width;
  u32 rows_left, columns_left;

  bool has(u32 p, u32 q) const { return p < rows_left && q < columns_left; }
  Corner at(u32 p, u32 q, u32 channel) const { return {0, first_row + p * width + q, channel}; }
};

template <class C>
class TileRing {
 public:
  static constexpr int kHeight = (C::kTileP - 1) * C::kStrideP + (C::kTapsP - 1) * C::kDilationP + 1;
  static constexpr int kWidth = (C::kTileQ - 1) * C::kStrideQ + (C::kTapsQ - 1) * C::kDilationQ + 1;
  static constexpr u32 kPitch = 2 * C::kLoadedChannels;
  /// With kDenseRows a row comes as one run of elements, from the 16 bytes on in which its first pixel starts.
  static constexpr u32 kRowBytes = C::kDenseRows ? kPitch : kWidth * kPitch;

  /// The whole block makes this. It waits for the kernel before, and starts the first loads.
  explicit TileRing(const RingArguments& args)
      : args_(args),
        worker_(args.slabs.divide(blockIdx.x)),
        first_output_((blockIdx.x - worker_ * args.slabs.value) * C::kSlab) {
    if (threadIdx.x == 0) {
      prefetch_map(args.input_map);
      for (u32 stage = 0; stage < C::kStages; ++stage) {
        full(stage).init(1);
        shared_at<u32>(counter(stage)) = 0;
      }
      fence_barrier_init();
    }
    __syncthreads();
    wait_for_previous_kernel();
    let_next_kernel_start();
    for (u32 stage = 0; threadIdx.x == 0 && stage < C::kStages; ++stage) load(stage, worker_ + stage * args.workers);
  }

  u32 first_output() const { return first_output_; }
  static u32 weights() { return address_of(C::kStages); }

  /// Every warp calls this, and gets use(address of the input, OutputTile) for each of the block's tiles.
  template <class Use>
  void for_each(Use use) const {
    u32 stage = 0, parity = 0;
#pragma unroll 1
    for (u32 tile = worker_;; tile += args_.workers) {
      if constexpr (C::kIsDynamic) {
        full(stage).wait(parity);
        tile = __shfl_sync(~0U, shared_at<u32>(held_tile(stage)), 0);
      }
      if (tile >= args_.tile_count) break;
      const u32 drawn =
          C::kIsDynamic && threadIdx.x == 0 ? draw_number(args_.draws + first_output_ / C::kSlab, args_.tile_count) : 0;
      const Digits corner = tile_corner<C>(args_.tiles, tile);
      const u32 first_row =
          ((corner.of[3] * args_.depth + corner.of[2]) * args_.height + corner.of[1]) * args_.width + corner.of[0];
      if constexpr (!C::kIsDynamic) full(stage).wait(parity);
      use(address_of(stage), OutputTile{first_row, args_.width, min(args_.height - corner.of[1], u32{C::kTileP}),
                                        min(args_.width - corner.of[0], u32{C::kTileQ})});
      __syncwarp();
      if (lane_index() == 0) leave(stage, tile, drawn);
      __syncwarp();
      if (++stage == C::kStages) stage = 0, parity ^= 1;
    }
  }

 private:
  static constexpr u32 kTileBytes = kHeight * kRowBytes;

  static u32 address_of(u32 stage) { return shared_base() + stage * ((kTileBytes + 1023) / 1024 * 1024); }
  static Mbarrier full(u32 stage) { return {weights() + C::kWeightBytes + 16 * stage}; }
  static u32 counter(u32 stage) { return full(stage).address + Mbarrier::kBytes; }
  static u32 held_tile(u32 stage) { return counter(stage) + 4; }

  /// The warp has used all that it read, so no read of its is still under way. The stage's counter takes the warps that
  /// have left, and above them the number that one of them drew.
  void leave(u32 stage, u32 tile, u32 drawn) const {
    const u32 own = 1 + (drawn << kRingWarpBits), count = own + add_in_shared(counter(stage), own);
    if (count % (1U << kRingWarpBits) != C::kThreads / 32) return;
    shared_at<u32>(counter(stage)) = 0;
    load(stage, (C::kIsDynamic ? count >> kRingWarpBits : tile) + C::kStages * args_.workers);
  }

  static u32 add_in_shared(u32 address, u32 value) {
    asm volatile("atom.relaxed.cta.shared.add.u32 %0, [%1], %0;" : "+r"(value) : "r"(address) : "memory");
    return value;
  }

  void load(u32 stage, u32 tile) const {
    if constexpr (C::kIsDynamic) shared_at<u32>(held_tile(stage)) = tile;
    if (tile >= args_.tile_count) return full(stage).arrive();
    const Digits corner = tile_corner<C>(args_.tiles, tile);
    const auto along = [&](int axis) { return args_.bounds[axis].lower + corner.of[axis] * args_.bounds[axis].stride; };
    const u32 channel = C::kDenseRows ? along(0) : first_output_;
    full(stage).arrive_and_expect(kTileBytes);
    load_box(address_of(stage), args_.input_map,
             DeepBoxCorner{channel, C::kDenseRows ? 0 : along(0), {along(1), along(2), corner.of[3]}}, full(stage),
             args_.l2_policy);
  }

  const RingArguments& args_;
  u32 worker_;
  u32 first_output_;
};

/// The row of a piece of output that sees a row of its input through a tap, or -1.
template <class C>
constexpr int output_row(int input_row, int tap) {
  const int from_top = input_row - tap * C::kDilationP;
  return from_top >= 0 && from_top % C::kStrideP == 0 && from_top / C::kStrideP < C::kPieceP ? from_top / C::kStrideP
                                                                                             : -1;
}

template <class C>
constexpr int kPieceHeight = (C::kPieceP - 1) * C::kStrideP + (C::kTapsP - 1) * C::kDilationP + 1;

}  // namespace warptune::gpu
