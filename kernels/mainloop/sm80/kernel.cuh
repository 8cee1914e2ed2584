// The portable main loop, for any strides on any GPU from sm_80 on: all warps fill the pipeline and multiply.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/mainloop/reduction.cuh"
#include "kernels/mainloop/sm80/arguments.h"
#include "kernels/mainloop/sm80/multiply.cuh"

namespace warptune::gpu {

/// The host writes `Config`, which has the PortableConfig `kPortable`, the element types and the loaders.
template <class Config, class EpilogueOp, class OperandView, PortableConfig C = Config::kPortable>
void portable_gemm(const PortableArguments<OperandView>& args) {
  using Left = PaddedTile<typename Config::Left, C.tile_m, C.tile_k, C.left_k_major, C.left_padding>;
  using Right = PaddedTile<typename Config::Right, C.tile_n, C.tile_k, C.right_k_major, C.right_padding>;
  constexpr int kWarps = C.warps_m * C.warps_n;
  constexpr int kRows = C.tile_m / C.warps_m, kColumns = C.tile_n / C.warps_n;
  using Tile = Epilogue<EpilogueOp, DirectWriter<EpilogueOp>, kRows / 16, 16, kColumns>;
  using WarpSlice = Slice<C.multiplier, Left, Right, kRows / 16, kColumns / 8>;
  constexpr int kSlices = C.tile_k / WarpSlice::kDepth;
  static_assert(kSlices % 2 == 0);

  const auto left_tile = [](u32 stage) { return Left{shared_base() + stage * (Left::kBytes + Right::kBytes)}; };
  const auto right_tile = [&](u32 stage) { return Right{left_tile(stage).base + Left::kBytes}; };
  const u32 warp = warp_index();
  const u32 first_row = warp % C.warps_m * kRows, first_column = warp / C.warps_m * kColumns;
  const auto read = [&](WarpSlice& slice, u32 stage, int n) {
    slice.load(left_tile(stage).from(first_row, 0), right_tile(stage).from(first_column, 0), n * WarpSlice::kDepth);
  };
  DirectWriter<EpilogueOp> writer;
  StaticScheduler<C> scheduler(args.scheduler);
  wait_for_previous_kernel();

  while (!scheduler.done()) {
    const WorkTile work = scheduler.next();
    const u32 k = work.first_step * C.tile_k, end = min(args.depth, k + work.steps * C.tile_k);
    typename Config::template LeftLoader<Left, C.left_vector, 32 * kWarps> left(
        args.left, work.corner.batch, work.corner.row, args.epilogue.rows, k, end);
    typename Config::template RightLoader<Right, C.right_vector, 32 * kWarps> right(
        args.right, work.corner.batch, work.corner.column, args.epilogue.columns, k, end);
    const auto load = [&](u32 stage) {
      left.load(left_tile(stage));
      right.load(right_tile(stage));
      commit_copies();
    };

    __syncthreads();  // The last tile's stages have been read.
#pragma unroll 1
    for (u32 stage = 0; stage < C.stages; ++stage) load(stage);
    wait_for_copies<C.stages - 1>();
    __syncthreads();

    // Each slice is read while the one before is multiplied, so the tensor cores have work across the barrier too.
    typename Config::Acc acc[kRows * kColumns / 32] = {};
    WarpSlice slices[2];
    read(slices[0], 0, 0);
#pragma unroll 1
    for (u32 step = 0, stage = 0; step < work.steps; ++step) {
#pragma unroll
      for (int n = 1; n < kSlices; ++n) {
        read(slices[n % 2], stage, n);
        slices[(n - 1) % 2].add_to(acc);
      }
      wait_for_copies<C.stages - 2>();
      __syncthreads();
      const u32 freed = stage;
      stage = stage + 1 == C.stages ? 0 : stage + 1;
      read(slices[0], stage, 0);
      load(freed);
      slices[1].add_to(acc);
    }
    wait_for_copies<0>();  // The zeros past the end must not land on the next tile.
    if (scheduler.done()) let_next_kernel_start();

    const Corner corner = work.corner.moved(first_row, first_column);
    if (corner.row >= args.epilogue.rows || corner.column >= args.epilogue.columns) continue;
    if (reduce_split_k<C, kWarps>(args.scheduler, work, warp, acc)) Tile(args.epilogue, corner).store(acc, writer);
  }
}

}  // namespace warptune::gpu
