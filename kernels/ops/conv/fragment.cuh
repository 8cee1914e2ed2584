// Which elements of a tensor-core matrix each lane of a warp holds.
#pragma once

#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// The layout of a warp's 16 rows of accumulators, or of a 16-bit left operand, in mma.sync and wgmma. In each n-tile
/// of 8 columns, a lane holds two adjacent elements of one row in the upper half, and the same two in the lower half.
///
///              columns 0,1   2,3     4,5     6,7
///     rows 0 and 8   lane 0  lane 1  lane 2  lane 3
///     rows 1 and 9   lane 4  lane 5  lane 6  lane 7
///     ...
///
/// The right operand of mma.sync is transposed: row() is then the output, and column() the first of two positions along
/// K.
struct LaneFragment {
  /// This lane's row in the upper half (0) or the lower half (1).
  static u32 row(int half = 0, u32 lane = lane_index()) { return 8 * half + lane / 4; }
  /// This lane's position among the four lanes that share its rows.
  static u32 quad_lane(u32 lane = lane_index()) { return lane % 4; }
  /// The first of this lane's two columns in an n-tile.
  static u32 column(u32 lane = lane_index()) { return lane % 4 * 2; }
  /// The register of an n-tile's four accumulators that holds element `e` of the pair in that half.
  static constexpr int index(int half, int e) { return 2 * half + e; }
};

/// The 16 bytes whose address a lane passes to ldmatrix, to load a left operand of 16 rows by 16 elements.
struct LdmatrixLane {
  static u32 row(u32 lane = lane_index()) { return lane % 16; }
  static u32 byte(u32 lane = lane_index()) { return lane / 16 * 16; }
};

}  // namespace warptune::gpu
