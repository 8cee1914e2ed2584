// Stores a grouped product's patches. A tile's rows end wherever its group does, which rules out TMA.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/experts/hopper/arguments.h"

namespace warptune::gpu {

/// With kIsStaged, a warpgroup transposes its 64 outputs through shared memory, and stores whole lines. That takes
/// 16-bit outputs in aligned rows. Otherwise each thread stores its own elements.
template <class EpilogueOp, bool kIsStaged>
class GroupWriter {
 public:
  using Output = typename EpilogueOp::Output;
  static constexpr int kGroups = kStagedRows / 8;

  GroupWriter(const HopperExpertsArguments& args, u32 warp) : args_(args), warp_(warp) {}

  /// All of a warpgroup's warps call this. Only the patch's first `rows` columns belong to the group.
  void write(Corner patch, int rows, const Pair<Output> (&values)[kGroups][2], int groups) {
    if constexpr (kIsStaged) {
      write_lines(patch, min(rows, 8 * groups), values, groups);
    } else {
      const int rows_left = rows - lane_index() % 4 * 2;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const OutputRow<EpilogueOp> to(args_.epilogue, args_.epilogue.output, lane_corner(patch).moved(8 * half, 0));
#pragma unroll
        for (int n = 0; n < 2 * groups; ++n) {
          const int row = n / 2 * 8 + n % 2;
          if (row < rows_left && to.has(row)) *to.at(row) = values[n / 2][half][n % 2];
        }
      }
    }
  }

 private:
  /// Two buffers take turns, so that one barrier for each patch is enough.
  void write_lines(Corner patch, int rows, const Pair<Output> (&values)[kGroups][2], int groups) {
    const u32 lane = lane_index(), group = warp_ / 4;
    const u32 buffer =
        shared_base() + args_.staging.offset + (2 * group + written_++ % 2) * kStagedRows * kSlabRowBytes;
    const u32 piece = 2 * (warp_ % 4) + lane / 8 % 2;
#pragma unroll
    for (int g = 0; g < groups; g += 2) {
      const u32 to = buffer + (8 * (g + lane / 16) + lane % 8) * kSlabRowBytes + 16 * (piece ^ lane % 8);
      if (g + 1 < groups) {
        store_matrices<true>(to, values[g][0].bits, values[g][1].bits, values[g + 1][0].bits, values[g + 1][1].bits);
      } else {
        store_matrices<true>(to, values[g][0].bits, values[g][1].bits);
      }
    }
    sync_warpgroup(group);

    const View& view = args_.epilogue.output.flat;
    const u32 output = patch.row - warp_ % 4 * 16 + lane % 8 * 8;
#pragma unroll
    for (int first = 0; first < 8 * groups; first += 16) {
      const int row = first + warp_ % 4 * 4 + lane / 8;
      if (row >= rows || output >= args_.epilogue.rows) continue;
      *reinterpret_cast<uint4*>(static_cast<Output*>(view.data) + (patch.column + row) * view.column_stride + output) =
          shared_at<uint4>(buffer + row * kSlabRowBytes + 16 * (lane % 8 ^ row % 8));
    }
  }

  const HopperExpertsArguments& args_;
  u32 warp_;
  u32 written_ = 0;
};

}  // namespace warptune::gpu
