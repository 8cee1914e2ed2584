// The pipeline: a circular buffer of stages in shared memory, which a producer fills and consumers read.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/mbarrier.cuh"
#include "kernels/ptx/memory.cuh"

namespace warptune::gpu {

struct Stage {
  u32 address;
  Mbarrier full;
  Mbarrier empty;
};

/// Each thread keeps its own position in the pipeline, which carries over from one tile to the next.
class Pipeline {
 public:
  /// The whole block calls this, and then await_barriers(). A stage is full after `writers` arrivals, and free once
  /// `reader_warps` in every block of the cluster have released it.
  Pipeline(const PipelineArguments& args, u32 cluster_size, u32 reader_warps, u32 writers = 1)
      : args_(args), cluster_size_(cluster_size), barriers_(shared_base() + args.control_offset) {
    // A warp would initialize barriers at different addresses lane after lane, and take a hundred clocks for each.
    constexpr u32 kPerWarp = kMaxStages / 4;
    if (const u32 warp = warp_index(); warp < 4 && elect_one()) {
#pragma unroll
      for (u32 n = 0; n < kPerWarp; ++n) {
        stage(warp * kPerWarp + n).full.init(writers);
        stage(warp * kPerWarp + n).empty.init(reader_warps * cluster_size);
      }
      if (warp < 2) turn(warp).init(4);
      fence_barrier_init();
    }
  }

  /// Every warp of the block calls this once, before it uses the pipeline.
  void await_barriers() const {
    __syncwarp();
    sync_block();
    if (cluster_size_ > 1) sync_cluster_relaxed();
  }

  /// Waits until the producer's next stage is free, and tells its barrier how many bytes will arrive.
  Stage wait_empty() { return wait_empty(args_.loaded_bytes); }
  Stage wait_empty(u32 bytes) {
    const Stage next = wait_free();
    next.full.arrive_and_expect(bytes);
    return next;
  }

  /// The same wait, for a producer that arrives at the stage's barrier itself.
  Stage wait_free() {
    const Stage next = stage(index_);
    next.empty.wait(parity_ ^ 1);
    advance();
    return next;
  }

  /// The producer's last call: a block must not end while its peers can still signal its barriers.
  void drain() {
    if (cluster_size_ == 1) return;
#pragma unroll 1
    for (u32 i = 0; i < args_.stages; ++i, advance()) stage(index_).empty.wait(parity_ ^ 1);
  }

  Stage wait_full() {
    const Stage next = stage(index_);
    next.full.wait(parity_);
    advance();
    return next;
  }

  /// A whole warp calls this. It tells every block whose multicast may overwrite the stage.
  void release(const Stage& used) const {
    if (lane_index() < cluster_size_) used.empty.arrive_in(lane_index());
  }

  /// Passes over stages that another warpgroup reads.
  void skip(u32 steps) {
    const u32 laps = (index_ + steps) / args_.stages;
    index_ += steps - laps * args_.stages;
    parity_ ^= laps & 1;
  }

  /// Passes over one stage.
  void advance() {
    if (++index_ == args_.stages) {
      index_ = 0;
      parity_ ^= 1;
    }
  }

  /// Goes back to the first stage, for a consumer of a pipeline that is filled only once.
  void rewind() { index_ = parity_ = 0; }

  /// For two warpgroups that take turns: `group` waits until the other has passed it the turn `count` + 1 times.
  void wait_for_turn(u32 group, u32 count) const { turn(group).wait(count & 1); }

  void pass_turn_to(u32 group) const {
    if (lane_index() == 0) turn(group).arrive();
  }

 private:
  Stage stage(u32 index) const {
    const u32 full = barriers_ + index * Mbarrier::kBytes;
    return {shared_base() + index * args_.stage_bytes, {full}, {full + kFirstEmptyBarrier * Mbarrier::kBytes}};
  }

  Mbarrier turn(u32 group) const { return {barriers_ + (kFirstTurnBarrier + group) * Mbarrier::kBytes}; }

  const PipelineArguments& args_;
  u32 cluster_size_;
  u32 barriers_;
  u32 index_ = 0;
  u32 parity_ = 0;
};

}  // namespace warptune::gpu
