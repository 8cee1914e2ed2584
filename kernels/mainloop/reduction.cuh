// The split-K reduction, which adds up the partial sums of a tile that several clusters computed.
//
// Each warp reduces its own fragment with its peers, the warps that hold the same fragment in the other clusters. The
// last to arrive adds the others' partial sums, so no warp waits and a shared GPU cannot deadlock. It adds them in the
// order of K, so the bits do not depend on which warp was last.
//
// One warp is slow to read many partial sums. With `settle`, the warps only write theirs, and a second kernel adds
// them.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/mainloop/scheduler.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/memory.cuh"

namespace warptune::gpu {

template <class Acc, int kCount, int kWarps>
class SplitKReduction {
 public:
  /// `warp` is among the kWarps that hold a block's tile.
  SplitKReduction(const SchedulerArguments& args, const ClusterPlace& place, u32 split_tile, u32 warp)
      : args_(args),
        place_(place),
        fragment_(place_.rank * kWarps + warp),
        tile_begin_(split_tile * args.steps.value),
        first_(share_owner(args, tile_begin_)),
        last_(share_owner(args, tile_begin_ + args.steps.value - 1)),
        arrivals_(args.arrivals + split_tile * place_.size * kWarps + fragment_) {}

  /// Returns true in the last warp to arrive, whose `acc` then holds the totals.
  bool complete(Acc (&acc)[kCount]) const {
    if (!others_are_done()) {
      publish(acc);
      if (!arrive_last()) return false;
    }
    // The first addition commutes, so either of the first two can start from its registers.
    const bool from_registers = place_.cluster - first_ < 2;
    if (!from_registers) {
#pragma unroll
      for (Acc& value : acc) value = static_cast<Acc>(-0.0);
    }
#pragma unroll 1
    for (u32 cluster = first_; cluster <= last_; ++cluster) {
      if (!from_registers || cluster != place_.cluster) add(acc, partial_sums_of(cluster));
    }
    return true;
  }

  void publish(const Acc (&acc)[kCount]) const {
    Piece* to = partial_sums_of(place_.cluster);
#pragma unroll
    for (int p = 0; p < kPieces; ++p) {
      Piece piece;
#pragma unroll
      for (int e = 0; e < Piece::kCount; ++e) piece.values[e] = acc[p * Piece::kCount + e];
      piece.store(to + 32 * p);
    }
  }

  /// A tile that lies within one share has been stored by its cluster.
  bool has_partial_sums() const { return first_ != last_; }

  /// One piece of the totals. Every cluster must have written its partial sums.
  Chunk<Acc> total(u32 piece) const {
    constexpr int kAtOnce = 16;
    const u32 between_shares = place_.size * kWarps * kPieces * 32;
    const Piece* from = partial_sums_of(first_ + 1) + 32 * piece;
    Piece total = Piece::load(partial_sums_of(first_) + 32 * piece);
#pragma unroll 1
    for (int left = last_ - first_; left > 0; left -= kAtOnce) {
      Piece parts[kAtOnce];
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n, from += between_shares) {
        if (n < left) parts[n] = Piece::load(from);
      }
#pragma unroll
      for (int n = 0; n < kAtOnce * Piece::kCount; ++n) {
        const int part = n / Piece::kCount, e = n % Piece::kCount;
        if (part < left) total.values[e] += parts[part].values[e];
      }
    }
    return total;
  }

 private:
  using Piece = Chunk<Acc>;
  static constexpr int kPieces = kCount / Piece::kCount;

  /// A cluster leaves at most two partial sums: of the tile where its share starts, and of the next.
  Piece* partial_sums_of(u32 cluster) const {
    const u32 slot = cluster + (share_begin(args_, cluster) < tile_begin_ ? args_.sharers.value : 0);
    return static_cast<Piece*>(args_.partial_sums) + (slot * place_.size * kWarps + fragment_) * kPieces * 32 +
           lane_index();
  }

  /// With stream-K, a tile's first steps are computed last, so their partial sums often need not be written at all.
  bool others_are_done() const {
    if (!args_.staggered || place_.cluster != first_) return false;
    const bool done = __all_sync(~0U, load_acquire(arrivals_) == last_ - first_);
    if (done && lane_index() == 0) *arrivals_ = 0;
    return done;
  }

  bool arrive_last() const {
    __syncwarp();
    const bool last = lane_index() == 0 && count_arrival(arrivals_, last_ - first_) == last_ - first_;
    __syncwarp();
    return __any_sync(~0U, last);
  }

  static void add(Acc (&acc)[kCount], const Piece* from) {
#pragma unroll
    for (int p = 0; p < kPieces; ++p) {
      const Piece piece = Piece::load(from + 32 * p);
#pragma unroll
      for (int e = 0; e < Piece::kCount; ++e) acc[p * Piece::kCount + e] += piece.values[e];
    }
  }

  const SchedulerArguments& args_;
  ClusterPlace place_;
  u32 fragment_;
  u32 tile_begin_;
  u32 first_, last_;
  u32* arrivals_;
};

/// Returns true if `acc` holds the totals of the warp's part of the tile, which the warp must then store.
template <auto C, int kWarps, class Acc, int kCount>
bool reduce_split_k(const SchedulerArguments& args, const WorkTile& work, u32 warp, Acc (&acc)[kCount]) {
  if constexpr (C.splits_tiles) {
    if (work.steps == args.steps.value) return true;
    const SplitKReduction<Acc, kCount, kWarps> reduction(args, ClusterPlace(args), work.split_tile, warp);
    if constexpr (requires { requires C.settle; }) {
      reduction.publish(acc);
      return false;
    } else {
      return reduction.complete(acc);
    }
  }
  return true;
}

/// The reduction kernel, for 32-bit accumulators in wgmma's layout. A warp takes one piece: 16 rows by 8 columns.
template <class C, class EpilogueOp>
void settle(const SettleArguments& args) {
  constexpr u32 kAcross = C::kTileN / 8, kBlocks = C::kTileM / 16 / C::kTileWarps, kPieces = kBlocks * kAcross;
  const u32 item = blockIdx.x * (kSettleThreads / 32) + warp_index();
  const u32 piece = item % kPieces, warp = item / kPieces % C::kTileWarps, block = item / kPieces / C::kTileWarps;
  const ClusterPlace place(args.scheduler, block);
  const SplitKReduction<typename C::Acc, 4 * kPieces, C::kTileWarps> reduction(args.scheduler, place, place.cluster,
                                                                               warp);
  const Corner corner =
      corner_of_tile<C::kTileM, C::kTileN>(args.scheduler, args.scheduler.whole_tiles + place.cluster, block)
          .moved((warp / 4 * kBlocks + piece / kAcross) * 64 + warp % 4 * 16, piece % kAcross * 8);
  let_next_kernel_start();
  wait_for_previous_kernel();
  if (!reduction.has_partial_sums() || corner.row >= args.epilogue.rows || corner.column >= args.epilogue.columns)
    return;

  DirectWriter<EpilogueOp> writer;
  const Epilogue<EpilogueOp, DirectWriter<EpilogueOp>, 1, 16, 8> epilogue(args.epilogue, corner);
  epilogue.store(reduction.total(piece).values, writer);
}

}  // namespace warptune::gpu
