// The portable main loop, for any strides on any GPU from sm_80 on: all warps copy into a ring of stages and multiply.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/mainloop/reduction.cuh"
#include "kernels/mainloop/sm80/multiply.cuh"

namespace warptune::gpu {

template <class C, class Formula, class OperandView>
void portable_gemm(const PortableArguments<OperandView>& args) {
  using Left = PaddedTile<typename C::Left, C::kTileM, C::kTileK, C::kLeftKMajor, C::kLeftPadding>;
  using Right = PaddedTile<typename C::Right, C::kTileN, C::kTileK, C::kRightKMajor, C::kRightPadding>;
  constexpr int kWarps = C::kWarpsM * C::kWarpsN;
  constexpr int kRows = C::kTileM / C::kWarpsM, kColumns = C::kTileN / C::kWarpsN;
  using Tile = Epilogue<Formula, DirectWriter<Formula>, kRows / 16, 16, kColumns>;
  using WarpSlice = Slice<C::kMultiplier, Left, Right, kRows / 16, kColumns / 8>;
  constexpr int kSlices = C::kTileK / WarpSlice::kDepth;
  static_assert(kSlices % 2 == 0);

  const auto left_tile = [](u32 stage) { return Left{shared_base() + stage * (Left::kBytes + Right::kBytes)}; };
  const auto right_tile = [&](u32 stage) { return Right{left_tile(stage).base + Left::kBytes}; };
  const u32 warp = warp_index();
  const u32 first_row = warp % C::kWarpsM * kRows, first_column = warp / C::kWarpsM * kColumns;
  const auto read = [&](WarpSlice& slice, u32 stage, int n) {
    slice.load(left_tile(stage).from(first_row, 0), right_tile(stage).from(first_column, 0), n * WarpSlice::kDepth);
  };
  DirectWriter<Formula> writer;
  Schedule<C> schedule(args.schedule);
  wait_for_previous_kernel();

  while (!schedule.done()) {
    const Work work = schedule.next();
    const u32 k = work.first_step * C::kTileK, end = min(args.depth, k + work.steps * C::kTileK);
    typename C::template LeftLoader<Left, C::kLeftVector, 32 * kWarps> left(
        args.left, work.corner.batch, work.corner.row, args.epilogue.rows, k, end);
    typename C::template RightLoader<Right, C::kRightVector, 32 * kWarps> right(
        args.right, work.corner.batch, work.corner.column, args.epilogue.columns, k, end);
    const auto load = [&](u32 stage) {
      left.load(left_tile(stage));
      right.load(right_tile(stage));
      commit_copies();
    };

    __syncthreads();  // The last tile's stages have been read.
#pragma unroll 1
    for (u32 stage = 0; stage < C::kStages; ++stage) load(stage);
    wait_for_copies<C::kStages - 1>();
    __syncthreads();

    // Each slice is read while the one before is multiplied, so the tensor cores have work across the barrier too.
    typename C::Sum sums[kRows * kColumns / 32] = {};
    WarpSlice slices[2];
    read(slices[0], 0, 0);
#pragma unroll 1
    for (u32 step = 0, stage = 0; step < work.steps; ++step) {
#pragma unroll
      for (int n = 1; n < kSlices; ++n) {
        read(slices[n % 2], stage, n);
        slices[(n - 1) % 2].add_to(sums);
      }
      wait_for_copies<C::kStages - 2>();
      __syncthreads();
      const u32 freed = stage;
      stage = stage + 1 == C::kStages ? 0 : stage + 1;
      read(slices[0], stage, 0);
      load(freed);
      slices[1].add_to(sums);
    }
    wait_for_copies<0>();  // The zeros past the end must not land on the next tile.
    if (schedule.done()) let_next_kernel_start();

    const Corner corner = work.corner.moved(first_row, first_column);
    if (corner.row >= args.epilogue.rows || corner.column >= args.epilogue.columns) continue;
    if (complete_sums<C, kWarps>(args.schedule, work, warp, sums)) Tile(args.epilogue, corner).store(sums, writer);
  }
}

}  // namespace warptune::gpu
