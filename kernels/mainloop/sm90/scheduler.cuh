// The tile schedulers of the Hopper main loop.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/mainloop/scheduler.cuh"
#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/mainloop/sm90/config.h"

namespace warptune::gpu {

/// The producer goes on as a single thread after its first tile. A consumer makes each call with a whole warp.
enum class WarpRole { kProducer, kConsumer };

/// The producer and each consumer warp construct a scheduler of their own from (arguments, WarpRole). All those of a
/// cluster must give the same K steps in the same order. One that reads global memory calls wait_for_previous_kernel()
/// first. The whole block calls S::prepare(arguments) before any is constructed.
template <class S>
concept TileScheduler = requires(S scheduler, WorkTile work) {
  S::kMayBeIdle;       // A cluster may get no tile at all.
  S::kNeedsPreparing;  // It reads what S::prepare() wrote, and so must not be used before the block has synchronized.
  S::kLookahead;       // A consumer may advance a copy of its scheduler by this many tiles before it starts on its own.
  scheduler.done();
  work = scheduler.next();
  scheduler.begin_loading(work);  // The producer calls this before it loads a tile,
  scheduler.after_load(0U);       // and this after each K step. They decide when the next kernel may start.
};

/// After this step of a block's last tile is loaded, the next kernel may start.
inline u32 handoff_step(const HopperArguments& args, const WorkTile& work) {
  return work.steps - 1 - min(args.handoff_steps, work.steps - 1);
}

template <HopperConfig C>
class HopperStaticScheduler : public StaticScheduler<C> {
 public:
  static constexpr bool kMayBeIdle = false, kNeedsPreparing = false;
  static constexpr u32 kLookahead = 2;

  HopperStaticScheduler(const HopperArguments& args, WarpRole) : StaticScheduler<C>(args.scheduler), args_(args) {}
  static void prepare(const HopperArguments&) {}

  void begin_loading(const WorkTile& work) { handoff_ = handoff_step(args_, work); }
  void after_load(const u32& step) const {
    if (step == handoff_ && this->done()) let_next_kernel_start();
  }

 protected:
  const HopperArguments& args_;

 private:
  u32 handoff_ = 0;
};

/// Gives out tiles as the clusters ask for them. Where memory is the limit, some SMs finish far sooner than others.
///
/// A cluster's first tiles, which fill the pipeline, are fixed. The producer of its first block claims each further one
/// from a global counter, and writes its number into a circular queue in every block of the cluster. The pipeline keeps
/// that producer from getting a whole queue ahead of any reader.
template <HopperConfig C>
class DynamicScheduler {
 public:
  static constexpr bool kMayBeIdle = false, kNeedsPreparing = true;
  static constexpr u32 kLookahead = 1;

  DynamicScheduler(const HopperArguments& args, WarpRole role) : args_(args), role_(role) {}

  static void prepare(const HopperArguments& args) {
    if (threadIdx.x >= kTileQueueLength) return;
    shared_at<u32>(queue_entry(args, threadIdx.x)) =
        threadIdx.x < args.scheduler.static_tiles ? ClusterPlace(args.scheduler).cluster + threadIdx.x * clusters(args)
                                                  : kPhaseBit;
    if (args.scheduler.cluster_shift > 0) fence_for_cluster();
  }

  /// done() and next() both wait until the next tile's number is in the queue.
  bool done() const { return tile() >= args_.scheduler.whole_tiles; }
  WorkTile next() {
    const Corner corner = corner_of_tile<C.tile_m, C.tile_n>(args_.scheduler, tile(), blockIdx.x);
    ++position_;
    return {.corner = corner, .steps = args_.scheduler.steps.value};
  }

  /// Claims the next tile at once, but publishes it some loads later, which hides the counter's latency.
  void begin_loading(const WorkTile& work) {
    claimed_ = claim();
    handoff_ = handoff_step(args_, work);
    // Consumers may wait for the next tile before they release a stage of this one.
    publishing_step_ = min(handoff_, args_.pipeline.stages - 1);
  }
  void after_load(const u32& step) const {
    if (step == publishing_step_) publish(claimed_);
    if (step == handoff_ && done()) let_next_kernel_start();
  }

 protected:
  const HopperArguments& args_;

 private:
  /// An entry's top bit flips with each pass through the queue, which tells a new entry from an old one.
  static constexpr u32 kPhaseBit = 1U << 31;
  static_assert(kTileQueueLength >= kMaxStages + 4);

  static u32 queue_entry(const HopperArguments& args, u32 position) {
    return shared_base() + args.pipeline.control_offset + kTileQueueOffset + position % kTileQueueLength * 4;
  }
  static u32 clusters(const HopperArguments& args) { return gridDim.x >> args.scheduler.cluster_shift; }
  u32 phase() const { return position_ / kTileQueueLength * kPhaseBit; }
  bool claims() const { return ClusterPlace(args_.scheduler).rank == 0 && position_ >= args_.scheduler.static_tiles; }

  u32 claim() const {
    const SchedulerArguments& args = args_.scheduler;
    return claims() ? take_number(args.tile_counter, args.whole_tiles - (args.static_tiles - 1) * clusters(args_)) : 0;
  }

  void publish(u32 claimed) const {
    if (!claims()) return;
    const u32 tile = claimed + args_.scheduler.static_tiles * clusters(args_);
#pragma unroll 1
    for (u32 rank = 0; rank < ClusterPlace(args_.scheduler).size; ++rank)
      post_word(queue_entry(args_, position_), rank, tile | phase());
  }

  u32 tile() const {
    u32 tile;
    do {
      tile = posted_word(queue_entry(args_, position_)) ^ phase();
      if (role_ == WarpRole::kConsumer) tile = __shfl_sync(~0U, tile, 0);
    } while (tile >= kPhaseBit);
    return tile;
  }

  WarpRole role_;
  u32 position_ = 0;
  u32 claimed_ = 0, publishing_step_ = 0, handoff_ = 0;
};

template <HopperConfig C>
using DenseScheduler = typename Conditional<C.dynamic, DynamicScheduler<C>, HopperStaticScheduler<C>>::Type;

/// Cuts a tile down to one K step if the epilogue ignores the accumulators in all of the cluster's tile.
template <HopperConfig C, class EpilogueOp>
struct MaskedScheduler : DenseScheduler<C> {
  MaskedScheduler(const HopperArguments& args, WarpRole role) : DenseScheduler<C>(args, role) {}

  WorkTile next() {
    WorkTile work = DenseScheduler<C>::next();
    if constexpr (!C.splits_tiles) {
      const HopperArguments& args = this->args_;
      const ClusterPlace place(args.scheduler);
      const Corner first = work.corner.moved(-place.row * C.tile_m, -place.column * C.tile_n);
      const u32 rows_shift = args.scheduler.cluster_rows_shift;
      const u32 rows = C.tile_m << rows_shift, columns = C.tile_n * place.size >> rows_shift;
      if ((inputs_used<EpilogueOp>(args.epilogue, first, rows, columns) & kAccumulatorsUsed) == 0) work.steps = 1;
    }
    return work;
  }
};

}  // namespace warptune::gpu
