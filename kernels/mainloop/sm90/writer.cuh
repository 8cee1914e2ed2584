// Writes patches of output through shared memory. Each warp has buffers of its own, so warps never wait for each other.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/mainloop/sm90/config.h"
#include "kernels/ptx/tma.cuh"

namespace warptune::gpu {

template <class EpilogueOp, StorePath kPath>
class StagedWriter {
 public:
  using Output = typename EpilogueOp::Output;
  static constexpr int kGroupBytes = 8 * sizeof(Output);
  static constexpr int kGroups = kSlabRowBytes / kGroupBytes;

  StagedWriter(const HopperArguments& args, u32 warp)
      : args_(args), buffers_(shared_base() + args.staging.offset + warp * args.staging.buffers * kStagingBufferBytes) {
    if (kByTma && warp == 0 && elect_one()) prefetch_map(args.output_map);
  }

  /// Shared memory must outlive the stores that read it.
  ~StagedWriter() {
    if (kByTma && elect_one()) wait_for_store_sources<0>();
  }

  void write(const EpilogueArguments& args, Corner patch, const Pair<Output> (&values)[kGroups][2], int groups) {
    const u32 buffer = free_buffer();
    stage(buffer, values, groups);
    if constexpr (kByTma) {
      fence_for_tma();
      __syncwarp();
      const TensorMap& map = groups == kGroups ? args_.output_map : args_.output_tail_map;
      const auto [batch, row, column] = patch;
      if (elect_one())
        store_box(map, kByColumns ? BoxCorner{row, column, batch} : BoxCorner{column, row, batch}, buffer);
    } else {
      __syncwarp();
      if constexpr (kPath == StorePath::kRows) copy_rows(args, patch, buffer, groups);
      if constexpr (kPath == StorePath::kPieces) copy_pieces(args, patch, buffer, groups);
    }
  }

 private:
  static constexpr bool kByColumns = kPath == StorePath::kTmaColumns;
  static constexpr bool kByTma = kPath >= StorePath::kTma;

  /// Where this lane's line of an 8 by 8 block goes, in a store of the blocks from `group` on.
  static u32 line_offset(int group, int groups) {
    const u32 lane = lane_index();
    group += lane / 16;
    return kByColumns ? (8 * group + lane % 8) * 32 + lane / 8 % 2 * 16
                      : offset_of(lane % 16, group * kGroupBytes, groups);
  }

  /// A full patch has the 128-byte swizzle, and a narrower one is dense.
  static u32 offset_of(u32 row, u32 byte, int groups) {
    return groups == kGroups ? row * kSlabRowBytes + (byte ^ row % 8 * 16) : row * groups * kGroupBytes + byte;
  }

  u32 free_buffer() {
    const u32 count = args_.staging.buffers;
    if constexpr (kByTma) {  // Only the lane that stores has anything to wait for.
      wait_for_store_sources<3>();
      if (count < 4) wait_for_store_sources<1>();
      if (count < 2) wait_for_store_sources<0>();
    }
    __syncwarp();
    return buffers_ + (written_++ & (count - 1)) * kStagingBufferBytes;
  }

  static void stage(u32 buffer, const Pair<Output> (&values)[kGroups][2], int groups) {
    const u32 lane = lane_index();
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      if (g >= groups) continue;
      if constexpr (sizeof(Output) == 2) {
        if (g % 2 == 1) {
          store_matrices<kByColumns>(buffer + line_offset(g - 1, groups), values[g - 1][0].bits, values[g - 1][1].bits,
                                     values[g][0].bits, values[g][1].bits);
        } else if (g == groups - 1) {
          store_matrices<kByColumns>(buffer + line_offset(g, groups), values[g][0].bits, values[g][1].bits);
        }
      } else {
        const u32 byte = g * kGroupBytes + lane % 4 * sizeof(Pair<Output>);
        shared_at<Pair<Output>>(buffer + offset_of(lane / 4, byte, groups)) = values[g][0];
        shared_at<Pair<Output>>(buffer + offset_of(lane / 4 + 8, byte, groups)) = values[g][1];
      }
    }
  }

  /// Neighbouring lanes write neighbouring elements, which coalesces at any alignment.
  static void copy_rows(const EpilogueArguments& args, Corner patch, u32 buffer, int groups) {
    constexpr u32 kRuns = (8 * kGroups + 31) / 32;
    Output* to[kRuns];
    u32 rows[kRuns];
#pragma unroll
    for (u32 run = 0; run < kRuns; ++run) {
      const u32 column = 32 * run + lane_index();
      const OutputRow<EpilogueOp> first(args, args.output, patch.moved(0, column));
      to[run] = first.at(0);
      rows[run] = column < 8 * groups && first.has(0) ? args.rows - patch.row : 0;
    }
#pragma unroll 8
    for (u32 row = 0; row < 16; ++row) {
#pragma unroll
      for (u32 run = 0; run < kRuns; ++run) {
        const u32 from = buffer + offset_of(row, (32 * run + lane_index()) * sizeof(Output), groups);
        if (row < rows[run]) to[run][row * args.output.flat.row_stride] = shared_at<Output>(from);
      }
    }
  }

  static void copy_pieces(const EpilogueArguments& args, Corner patch, u32 buffer, int groups) {
    const u32 byte = lane_index() % 8 * 16;
#pragma unroll
    for (u32 first = 0; first < 16; first += 4) {
      const u32 row = first + lane_index() / 8;
      const OutputRow<EpilogueOp> to(args, args.output, patch.moved(row, byte / sizeof(Output)));
      if (byte < groups * kGroupBytes && to.has(0))
        *reinterpret_cast<uint4*>(to.at(0)) = shared_at<uint4>(buffer + offset_of(row, byte, groups));
    }
  }

  const HopperArguments& args_;
  u32 buffers_;
  u32 written_ = 0;
};

template <class EpilogueOp, StorePath kPath>
auto make_writer(const HopperArguments& args, u32 warp) {
  if constexpr (kPath == StorePath::kDirect) {
    return DirectWriter<EpilogueOp>();
  } else {
    return StagedWriter<EpilogueOp, kPath>(args, warp);
  }
}

}  // namespace warptune::gpu
