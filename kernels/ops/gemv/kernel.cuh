// Products that would leave the tensor cores' tiles nearly empty, by plain multiply-adds straight from global memory.
//
// A team of kLanes threads computes a tile of kTileM by kTileN outputs. Its threads divide K among them, and then add
// up their sums in a fixed order.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/gemv/arguments.h"
#include "kernels/ptx/pack.cuh"

namespace warptune::gpu {

/// A team's threads are neighbours if K is the right operand's contiguous axis. Otherwise neighbours are in
/// neighbouring teams. Either way a warp's loads coalesce.
template <class C>
struct Team {
  static constexpr u32 kTeams = kGemvThreads / C::kLanes;
  static constexpr u32 kLaneStep = C::kRightKMajor ? 1 : kTeams, kTeamStep = C::kRightKMajor ? C::kLanes : 1;
  /// The lanes of a team that lie in one warp.
  static constexpr u32 kInWarp = kLaneStep >= 32 ? 1 : C::kLanes < 32 / kLaneStep ? C::kLanes : 32 / kLaneStep;

  static u32 index() { return threadIdx.x / kTeamStep % kTeams; }
  static u32 lane() { return threadIdx.x / kLaneStep % C::kLanes; }
  static u32 thread_of(u32 lane) { return index() * kTeamStep + lane * kLaneStep; }
};

/// Adds this thread's share of K to the tile's sums. Rows and columns past the end repeat the last one.
template <class C, class Acc>
void multiply_share(const GemvArguments& args, Corner corner, Acc (&sums)[C::kTileM * C::kTileN]) {
  using T = typename C::Element;
  constexpr int kLines = C::kTileM + C::kTileN;
  const T* lines[kLines];
#pragma unroll
  for (u32 n = 0; n < kLines; ++n) {
    lines[n] = n < C::kTileM ? element_at<T>(args.left, corner.batch, min(corner.row + n, args.epilogue.rows - 1), 0)
                             : element_at<T>(args.right, corner.batch,
                                             min(corner.column + n - C::kTileM, args.epilogue.columns - 1), 0);
  }
  constexpr u32 kPass = C::kLanes * C::kVector;
#pragma unroll 1
  for (u32 first = Team<C>::lane() * C::kVector; first < args.depth; first += C::kUnroll * kPass) {
    Pack<T, C::kVector> terms[C::kUnroll][kLines];
#pragma unroll
    for (int n = 0; n < C::kUnroll * kLines; ++n) {
      const u32 k = first + n / kLines * kPass, line = n % kLines;
      const i64 step = C::kVector > 1 ? 1 : (line < C::kTileM ? args.left : args.right).column_stride;
      if (k < args.depth) terms[n / kLines][line].template load<false>(lines[line] + k * step);
    }
#pragma unroll
    for (int n = 0; n < C::kUnroll * C::kVector; ++n) {
      const auto term = [&](int line) { return widen(terms[n / C::kVector][line][n % C::kVector]); };
#pragma unroll
      for (int e = 0; e < C::kTileM * C::kTileN; ++e) sums[e] += term(e / C::kTileN) * term(C::kTileM + e % C::kTileN);
    }
  }
}

template <class C, class EpilogueOp>
void gemv(const GemvArguments& args) {
  using Acc = decltype(widen(typename C::Element{}));
  using Own = Team<C>;
  constexpr u32 kOutputs = C::kTileM * C::kTileN;
  const u32 tile = blockIdx.x * Own::kTeams + Own::index();
  const u32 row_tile = args.column_tiles.divide(min(tile, args.tiles - 1)), batch = args.row_tiles.divide(row_tile);
  const Corner corner{batch, (row_tile - batch * args.row_tiles.value) * C::kTileM,
                      (min(tile, args.tiles - 1) - row_tile * args.column_tiles.value) * C::kTileN};
  const auto place_of = [&](u32 e) { return corner.moved(e / C::kTileN, e % C::kTileN); };
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (Own::lane() < kOutputs)
    EpilogueOp::Operands::prefetch_single(args.epilogue, args.epilogue.operands, place_of(Own::lane()));

  Acc sums[kOutputs] = {};
  multiply_share<C>(args, corner, sums);

  if constexpr (C::kLanes == 1) {
#pragma unroll
    for (u32 e = 0; e < kOutputs; ++e) {
      if (tile < args.tiles) store_element<EpilogueOp>(args.epilogue, place_of(e), sums[e]);
    }
  } else {
    __shared__ Acc warp_sums[kOutputs][kGemvThreads + 1];
#pragma unroll
    for (u32 e = 0; e < kOutputs; ++e) {
#pragma unroll
      for (u32 apart = 1; apart < Own::kInWarp; apart *= 2)
        sums[e] += __shfl_xor_sync(~0U, sums[e], apart * Own::kLaneStep);
      if (Own::lane() % Own::kInWarp == 0) warp_sums[e][threadIdx.x] = sums[e];
    }
    __syncthreads();
#pragma unroll 1
    for (u32 e = Own::lane(); e < kOutputs && tile < args.tiles; e += C::kLanes) {
      Acc total = 0;
#pragma unroll
      for (u32 lane = 0; lane < C::kLanes; lane += Own::kInWarp) total += warp_sums[e][Own::thread_of(lane)];
      store_element<EpilogueOp>(args.epilogue, place_of(e), total);
    }
  }
}

}  // namespace warptune::gpu
