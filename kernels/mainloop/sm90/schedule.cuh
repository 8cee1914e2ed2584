// How the Hopper main loop's tiles are dealt. Every role walks them with a schedule of its own.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/memory.cuh"

namespace warptune::gpu {

/// In a fixed order. `kIsWarp` says that a whole warp walks it, and not one thread.
template <class C, bool kIsWarp, bool kIsDynamic = C::kIsDynamic>
struct HopperSchedule : Schedule<C> {
  explicit HopperSchedule(const HopperArguments& args) : Schedule<C>(args.schedule) {}

  static void prepare(const HopperArguments&) {}
  u32 draw() const { return 0; }
  void deal(u32) const {}
};

/// As the clusters ask for them: where memory is the limit, some SMs get through their tiles far sooner than others.
///
/// A cluster's first tiles, which fill the stages, are fixed. The producer of its first block draws each further one
/// from a counter, and writes it as a ticket into a ring in every block. The stages keep it from getting a whole ring
/// ahead of any reader.
template <class C, bool kIsWarp>
class HopperSchedule<C, kIsWarp, true> {
 public:
  explicit HopperSchedule(const HopperArguments& args) : args_(args) {}

  /// The whole block calls this, before the cluster meets.
  static void prepare(const HopperArguments& args) {
    if (threadIdx.x >= kTickets) return;
    shared_at<u32>(ticket(args, threadIdx.x)) = threadIdx.x < args.schedule.fixed_turns
                                                    ? ClusterPlace(args.schedule).cluster + threadIdx.x * clusters(args)
                                                    : kOddLap;
    if (args.schedule.cluster_shift > 0) fence_for_cluster();
  }

  /// Both wait until the next ticket has been dealt.
  bool done() const { return tile() >= args_.schedule.whole_tiles; }
  Work next() {
    const Corner corner = corner_of_tile<C>(args_.schedule, tile(), blockIdx.x);
    ++turn_;
    return {.corner = corner, .steps = args_.schedule.steps.value};
  }

  /// A producer calls this once for each of its tiles, and later `deal` with the result.
  u32 draw() const {
    const ScheduleArguments& args = args_.schedule;
    return deals() ? draw_number(args.draws, args.whole_tiles - (args.fixed_turns - 1) * clusters(args_)) : 0;
  }
  void deal(u32 drawn) const {
    if (!deals()) return;
    const u32 tile = drawn + args_.schedule.fixed_turns * clusters(args_);
#pragma unroll 1
    for (u32 rank = 0; rank < ClusterPlace(args_.schedule).size; ++rank)
      post_word(ticket(args_, turn_), rank, tile | lap());
  }

 private:
  /// A ticket's top bit tells it from the one that lay there a lap before.
  static constexpr u32 kOddLap = 1U << 31;
  static_assert(kTickets >= kMaxStages + 4);

  static u32 ticket(const HopperArguments& args, u32 turn) {
    return shared_base() + args.pipeline.barrier_offset + kTicketsOffset + turn % kTickets * 4;
  }
  static u32 clusters(const HopperArguments& args) { return gridDim.x >> args.schedule.cluster_shift; }
  u32 lap() const { return turn_ / kTickets * kOddLap; }
  bool deals() const { return ClusterPlace(args_.schedule).rank == 0 && turn_ >= args_.schedule.fixed_turns; }

  u32 tile() const {
    u32 tile;
    do {
      tile = posted_word(ticket(args_, turn_)) ^ lap();
      if constexpr (kIsWarp) tile = __shfl_sync(~0U, tile, 0);
    } while (tile >= kOddLap);
    return tile;
  }

  const HopperArguments& args_;
  u32 turn_ = 0;
};

/// Where the formula ignores the sums in all of a cluster's tile, one step stands in for them.
template <class C, class Formula, bool kIsWarp>
class MaskedSchedule : public HopperSchedule<C, kIsWarp> {
 public:
  explicit MaskedSchedule(const HopperArguments& args) : HopperSchedule<C, kIsWarp>(args), args_(args) {}

  Work next() {
    Work work = HopperSchedule<C, kIsWarp>::next();
    if constexpr (!C::kSharesTiles) {
      const ClusterPlace place(args_.schedule);
      const Corner first = work.corner.moved(-place.row * C::kTileM, -place.column * C::kTileN);
      const u32 rows_shift = args_.schedule.cluster_rows_shift;
      const u32 rows = C::kTileM << rows_shift, columns = C::kTileN * place.size >> rows_shift;
      if ((inputs_used<Formula>(args_.epilogue, first, rows, columns) & kSumsUsed) == 0) work.steps = 1;
    }
    return work;
  }

 private:
  const HopperArguments& args_;
};

}  // namespace warptune::gpu
