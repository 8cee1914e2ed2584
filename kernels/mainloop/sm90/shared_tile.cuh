#pragma once

#include "kernels/mainloop/sm90/arguments.h"
#include "kernels/mainloop/sm90/config.h"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/memory.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace warptune::gpu {

/// An operand's tile in a stage: kRows of M or N by kDepth of K, in slabs of 128-byte rows. Slabs follow each other
/// along the contiguous axis, which is K if kKMajor.
template <int kElementBytes, int kRows, int kDepth, bool kKMajor>
struct SharedTile {
  static constexpr bool kIsKMajor = kKMajor;
  static constexpr int kTileDepth = kDepth;
  static constexpr int kSlabWidth = kSlabRowBytes / kElementBytes;
  static constexpr int kSlabs = ((kKMajor ? kDepth : kRows) + kSlabWidth - 1) / kSlabWidth;
  /// One wgmma takes 32 bytes of K.
  static constexpr int kSlices = kDepth * kElementBytes / 32;

  /// The part of the tile that starts at `first_row`, which is a multiple of 64.
  SharedTile(const TmaOperandArguments& args, u32 stage, u32 first_row)
      : descriptor_(stage + args.offset + first_row / 64 * kBlockBytes, kKMajor ? 16 : kBlockBytes),
        slab_bytes_(args.slab_bytes) {}

  u64 slice(int block, int slice) const {
    static_assert(kKMajor || kElementBytes == 2, "wgmma transposes only 16-bit operands");
    const u32 along_k = kKMajor ? slice / 4 * slab_bytes_ + slice % 4 * 32 : slice * 16 * kSlabRowBytes;
    return descriptor_.at(block * kBlockBytes + along_k);
  }

 private:
  /// The distance from one block of 64 rows to the next.
  static constexpr u32 kBlockBytes = (kKMajor ? 64 : kDepth) * kSlabRowBytes;
  MatrixDescriptor descriptor_;
  u32 slab_bytes_;
};

/// A warp's 16 rows by 8 terms of a tile of 32-bit elements that does not run along K, as wgmma takes them from
/// registers. Odd lanes load their two terms in the other order, which keeps a warp's reads on different banks.
template <int kDepth>
void load_transposed(u32 (&terms)[4], u32 tile, u32 first_row, int slice) {
  const u32 lane = lane_index(), is_odd = lane % 2;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const u32 row = first_row + 8 * half + lane / 4;
    const auto load = [&](u32 k) {
      return shared_at<u32>(tile + (row / 32 * kDepth + k) * kSlabRowBytes + (row % 32 * 4 ^ k * 16),
                            slice * 8 * kSlabRowBytes);
    };
    const u32 first = load(lane % 4 + 4 * is_odd), second = load(lane % 4 + 4 * (1 - is_odd));
    terms[half] = is_odd ? second : first;
    terms[2 + half] = is_odd ? first : second;
  }
}

template <HopperConfig C>
using LeftTile = SharedTile<C.element_bytes, C.tile_m, C.tile_k, C.left_k_major>;
template <HopperConfig C>
using RightTile = SharedTile<C.element_bytes, C.tile_n, C.tile_k, C.right_k_major>;

}  // namespace warptune::gpu
