// The portable main loop, for any strides on any GPU from sm_80 on: all warps copy into a ring of stages and multiply.
#pragma once

#include "kernels/gemm/epilogue.cuh"
#include "kernels/gemm/portable/multiply.cuh"
#include "kernels/gemm/reduction.cuh"

namespace warptune::gpu {

template <class C, class Formula>
void portable_gemm(const PortableArguments& args) {
  using Left = PaddedTile<typename C::Left, C::kTileM, C::kTileK, C::kLeftKMajor, C::kLeftPadding>;
  using Right = PaddedTile<typename C::Right, C::kTileN, C::kTileK, C::kRightKMajor, C::kRightPadding>;
  constexpr int kWarps = C::kWarpsM * C::kWarpsN;
  constexpr int kRows = C::kTileM / C::kWarpsM, kColumns = C::kTileN / C::kWarpsN;
  using Tile = Epilogue<Formula, kRows / 16, 16, kColumns>;

  const auto left_tile = [](u32 stage) { return Left{shared_base() + stage * (Left::kBytes + Right::kBytes)}; };
  const auto right_tile = [&](u32 stage) { return Right{left_tile(stage).base + Left::kBytes}; };
  const u32 warp = warp_index();
  const u32 first_row = warp % C::kWarpsM * kRows, first_column = warp / C::kWarpsM * kColumns;
  DirectWriter<Formula> writer;
  Schedule<C> schedule(args.schedule);
  wait_for_previous_kernel();

  while (!schedule.done()) {
    const Work work = schedule.next();
    const u32 k = work.first_step * C::kTileK;
    CopyLoader<Left, C::kLeftVector, 32 * kWarps> left(args.left, work.corner.batch, work.corner.row,
                                                       args.epilogue.rows, k, args.depth);
    CopyLoader<Right, C::kRightVector, 32 * kWarps> right(args.right, work.corner.batch, work.corner.column,
                                                          args.epilogue.columns, k, args.depth);
    const auto load = [&](u32 step, u32 stage) {
      if (step < work.steps) {
        left.load(left_tile(stage));
        right.load(right_tile(stage));
      }
      commit_copies();  // Even if empty, to keep the count.
    };

    __syncthreads();  // The last tile's stages have been read.
#pragma unroll 1
    for (u32 step = 0; step < C::kStages - 1; ++step) load(step, step);
    typename C::Sum sums[kRows * kColumns / 32] = {};
#pragma unroll 1
    for (u32 step = 0, stage = 0, freed = C::kStages - 1; step < work.steps; ++step) {
      wait_for_copies<C::kStages - 2>();
      __syncthreads();
      multiply<C::kMultiplier, kRows / 16, kColumns / 8>(sums, left_tile(stage).from(first_row, 0),
                                                         right_tile(stage).from(first_column, 0), [&] { load(step + C::kStages - 1, freed); });
      freed = stage;
      stage = stage + 1 == C::kStages ? 0 : stage + 1;
    }
    if (schedule.done()) let_next_kernel_start();

    const Corner corner = work.corner.moved(first_row, first_column);
    if (corner.row >= args.epilogue.rows || corner.column >= args.epilogue.columns) continue;
    if (complete_sums<C, kWarps>(args.schedule, work, warp, sums)) Tile::store(args.epilogue, corner, sums, writer);
  }
}

}  // namespace warptune::gpu
