// A multi-stage TMA pipeline that loads a block's tiles of input, each once with its halo.
//
// There is no producer warp: the last warp to release a stage starts its next load, so no warp waits for another.
// The static tile scheduler gives a block every `workers`-th tile. The dynamic one does so only to fill the stages, and
// claims each further tile from an atomic counter in global memory.
#pragma once

#include "kernels/ops/conv/ring/arguments.h"
#include "kernels/ops/conv/ring/layout.cuh"
#include "kernels/ptx/tma.cuh"

namespace warptune::gpu {

/// A stage's release counter. Its two fields share a word, so that one atomic addition updates and reads both.
struct ReleaseCount {
  u32 bits;

  /// What one warp adds. At most one warp of a block passes a claim other than 0.
  static ReleaseCount of_one_warp(u32 claim) { return {1 + (claim << kReleasedWarpBits)}; }

  /// The number of warps that have released the stage.
  u32 warps() const { return bits % (1U << kReleasedWarpBits); }
  /// The number that the dynamic scheduler's counter gave the block, which selects the stage's next tile.
  u32 claim() const { return bits >> kReleasedWarpBits; }

  /// Adds this to the counter at an address in shared memory, and returns the total.
  ReleaseCount add_to(u32 address) const {
    u32 old = bits;
    asm volatile("atom.relaxed.cta.shared.add.u32 %0, [%1], %0;" : "+r"(old) : "r"(address) : "memory");
    return {bits + old};
  }
};

/// Shared memory holds the stages, then kWeightBytes for the kernel's weights, then 16 bytes of control words for each
/// stage: its mbarrier, its ReleaseCount, and the index of its tile.
template <class C>
class TilePipeline {
 public:
  /// The whole block constructs this. It waits for the previous kernel, and starts the first loads.
  explicit TilePipeline(const TilePipelineArguments& args)
      : args_(args),
        worker_(args.slabs.divide(blockIdx.x)),
        first_output_((blockIdx.x - worker_ * args.slabs.value) * C::kSlab) {
    if (threadIdx.x == 0) {
      prefetch_map(args.input_map);
      for (u32 stage = 0; stage < C::kStages; ++stage) {
        full(stage).init(1);
        shared_at<u32>(release_count_address(stage)) = 0;
      }
      fence_barrier_init();
    }
    __syncthreads();
    wait_for_previous_kernel();
    let_next_kernel_start();
    for (u32 stage = 0; threadIdx.x == 0 && stage < C::kStages; ++stage) load(stage, worker_ + stage * args.workers);
  }

  /// The first of the block's kSlab output channels.
  u32 first_output() const { return first_output_; }
  static u32 weights_address() { return stage_address(C::kStages); }

  /// Every warp calls this. It calls use(address of the stage, OutputTile) for each of the block's tiles.
  template <class Use>
  void for_each_tile(Use use) const {
    u32 stage = 0, parity = 0;
#pragma unroll 1
    for (u32 tile = worker_;; tile += args_.workers) {
      if constexpr (C::kIsDynamic) {
        full(stage).wait(parity);
        tile = __shfl_sync(~0U, shared_at<u32>(tile_index_address(stage)), 0);
      }
      if (tile >= args_.tile_count) break;
      const u32 claim = C::kIsDynamic && threadIdx.x == 0
                            ? take_number(args_.tile_counters + first_output_ / C::kSlab, args_.tile_count)
                            : 0;
      const Digits corner = tile_corner<C>(args_.tiles, tile);
      const u32 first_pixel = output_pixel_index(args_, corner);
      if constexpr (!C::kIsDynamic) full(stage).wait(parity);
      use(stage_address(stage), OutputTile{first_pixel, args_.width, min(args_.height - corner.of[1], u32{C::kTileP}),
                                           min(args_.width - corner.of[0], u32{C::kTileQ})});
      __syncwarp();
      if (lane_index() == 0) release(stage, tile, claim);
      __syncwarp();
      if (++stage == C::kStages) stage = 0, parity ^= 1;
    }
  }

 private:
  static constexpr u32 kTileBytes = StageLayout<C>::kBytes;

  static u32 stage_address(u32 stage) { return shared_base() + stage * ((kTileBytes + 1023) / 1024 * 1024); }
  static Mbarrier full(u32 stage) { return {weights_address() + C::kWeightBytes + 16 * stage}; }
  static u32 release_count_address(u32 stage) { return full(stage).address + Mbarrier::kBytes; }
  static u32 tile_index_address(u32 stage) { return release_count_address(stage) + 4; }

  /// This needs no fence: the warp has used every value that it read from the stage, so its reads have completed.
  void release(u32 stage, u32 tile, u32 claim) const {
    const ReleaseCount total = ReleaseCount::of_one_warp(claim).add_to(release_count_address(stage));
    if (total.warps() != C::kThreads / 32) return;
    shared_at<u32>(release_count_address(stage)) = 0;
    load(stage, (C::kIsDynamic ? total.claim() : tile) + C::kStages * args_.workers);
  }

  void load(u32 stage, u32 tile) const {
    if constexpr (C::kIsDynamic) shared_at<u32>(tile_index_address(stage)) = tile;
    if (tile >= args_.tile_count) return full(stage).arrive();
    const Digits corner = tile_corner<C>(args_.tiles, tile);
    const auto along = [&](int axis) { return args_.bounds[axis].lower + corner.of[axis] * args_.bounds[axis].stride; };
    const u32 channel = C::kDenseRows ? along(0) : first_output_;
    full(stage).arrive_and_expect(kTileBytes);
    load_box(stage_address(stage), args_.input_map,
             DeepBoxCorner{channel, C::kDenseRows ? 0 : along(0), {along(1), along(2), corner.of[3]}}, full(stage),
             args_.l2_policy);
  }

  const TilePipelineArguments& args_;
  u32 worker_;  ///< The block's index among those that compute the same output channels.
  u32 first_output_;
};

}  // namespace warptune::gpu
