// Adds up the partial sums of a tile that several clusters share.
//
// Each warp settles its own fragment with its twins. Whichever arrives last adds the others' sums, so nobody waits and
// a shared GPU cannot deadlock. The order is always that of K, so the bits do not depend on who that was.
#pragma once

#include "kernels/device/grid.cuh"
#include "kernels/device/memory.cuh"
#include "kernels/gemm/schedule.cuh"

namespace warptune::gpu {

template <class Sum, int kCount, int kWarps>
class Reduction {
 public:
  /// `warp` is among the kWarps that hold a block's tile.
  Reduction(const ScheduleArguments& args, const Work& work, u32 warp)
      : args_(args),
        place_(args),
        twin_(place_.rank * kWarps + warp),
        tile_begin_(work.shared_tile * args.steps.value),
        first_(share_owner(args, tile_begin_)),
        last_(share_owner(args, tile_begin_ + args.steps.value - 1)),
        arrivals_(args.arrivals + work.shared_tile * place_.size * kWarps + twin_) {}

  /// True in the one warp whose `sums` are now the whole sums.
  bool complete(Sum (&sums)[kCount]) const {
    if (!others_are_done()) {
      publish(sums);
      if (!arrive_last()) return false;
    }
    // The first addition commutes, so either of the first two can start from its registers.
    const bool from_registers = place_.cluster - first_ < 2;
    if (!from_registers) {
#pragma unroll
      for (Sum& sum : sums) sum = static_cast<Sum>(-0.0);
    }
#pragma unroll 1
    for (u32 cluster = first_; cluster <= last_; ++cluster) {
      if (!from_registers || cluster != place_.cluster) add(sums, partial_sums_of(cluster));
    }
    return true;
  }

 private:
  using Piece = Chunk<Sum>;
  static constexpr int kPieces = kCount / Piece::kCount;

  /// A cluster leaves at most two partial sums: of the tile where its share starts, and of the next.
  Piece* partial_sums_of(u32 cluster) const {
    const u32 slot = cluster + (share_begin(args_, cluster) < tile_begin_ ? args_.sharers.value : 0);
    return static_cast<Piece*>(args_.partial_sums) + (slot * place_.size * kWarps + twin_) * kPieces * 32 +
           lane_index();
  }

  /// In staggered shares a tile's first steps are computed last, and then need not be written at all.
  bool others_are_done() const {
    if (!args_.staggered || place_.cluster != first_) return false;
    const bool done = __all_sync(~0U, load_acquire(arrivals_) == last_ - first_);
    if (done && lane_index() == 0) *arrivals_ = 0;
    return done;
  }

  void publish(const Sum (&sums)[kCount]) const {
    Piece* to = partial_sums_of(place_.cluster);
#pragma unroll
    for (int p = 0; p < kPieces; ++p) {
      Piece piece;
#pragma unroll
      for (int e = 0; e < Piece::kCount; ++e) piece.values[e] = sums[p * Piece::kCount + e];
      piece.store(to + 32 * p);
    }
  }

  bool arrive_last() const {
    __syncwarp();
    const bool last = lane_index() == 0 && count_arrival(arrivals_, last_ - first_) == last_ - first_;
    __syncwarp();
    return __any_sync(~0U, last);
  }

  static void add(Sum (&sums)[kCount], const Piece* from) {
#pragma unroll
    for (int p = 0; p < kPieces; ++p) {
      const Piece piece = Piece::load(from + 32 * p);
#pragma unroll
      for (int e = 0; e < Piece::kCount; ++e) sums[p * Piece::kCount + e] += piece.values[e];
    }
  }

  const ScheduleArguments& args_;
  ClusterPlace place_;
  u32 twin_;
  u32 tile_begin_;
  u32 first_, last_;
  u32* arrivals_;
};

/// True if `sums` are, or have now become, the whole sums of the work's tile.
template <class C, int kWarps, class Sum, int kCount>
bool complete_sums(const ScheduleArguments& args, const Work& work, u32 warp, Sum (&sums)[kCount]) {
  if constexpr (C::kSharesTiles) {
    if (work.steps != args.steps.value) return Reduction<Sum, kCount, kWarps>(args, work, warp).complete(sums);
  }
  return true;
}

}  // namespace warptune::gpu
