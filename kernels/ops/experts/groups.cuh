// Reads the sizes of the groups, and cuts them into tiles.
#pragma once

#include "kernels/ops/experts/arguments.h"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/memory.cuh"

namespace warptune::gpu {

/// Whatever the tensor holds, this lies within the axis. The group before the first ends at 0.
inline u32 end_of(const Groups& groups, int expert) {
  if (expert < 0) return 0;
  const i64 end = groups.has_wide_ends ? static_cast<const i64*>(groups.ends)[expert]
                                       : static_cast<const i32*>(groups.ends)[expert];
  return min(max(end, i64{0}), i64{groups.length});
}

constexpr u32 kNoToken = ~0U;

/// The token in a row of the groups. A row that names none counts as zeros.
inline u32 token_of(const Tokens& tokens, u32 row) {
  const u32 token = tokens.index == nullptr ? row : tokens.index[row];
  return token < tokens.count ? token : kNoToken;
}

/// The sum of this lane's value and those of the lanes before it.
inline u32 running_sum(u32 value) {
#pragma unroll
  for (u32 apart = 1; apart < 32; apart *= 2) {
    const u32 before = __shfl_up_sync(~0U, value, apart);
    if (lane_index() >= apart) value += before;
  }
  return value;
}

/// Some outputs of one expert, for some rows of its group.
struct ExpertTile {
  u32 expert;
  u32 first_output;
  u32 first_row;
  int rows;
};

/// Numbers the tiles of all the groups. A group takes as few tiles of kRows as it can, and they share its rows evenly
/// in multiples of kGranule. Tiles with the same weights follow each other, so that they read those at the same time.
///
/// A table in shared memory has two words for each expert: the end of its group, and the tiles along the rows that its
/// chunk of 32 experts has up to there. Whole warps call every method.
template <u32 kOutputs, u32 kRows, u32 kGranule>
class GroupTiles {
 public:
  /// Every warp of the block calls this, and the block then synchronizes.
  static void fill_table(const Groups& groups, u32 table) {
    for (u32 first = 32 * warp_index(); first < groups.experts; first += blockDim.x) {
      const u32 expert = first + lane_index(), last = groups.experts - 1;
      const u32 start = end_of(groups, min(expert, groups.experts) - 1), end = end_of(groups, min(expert, last));
      shared_at<uint2>(table + 8 * expert) = {end, running_sum((max(end, start) - start + kRows - 1) / kRows)};
    }
  }

  GroupTiles(const ExpertArguments& args, u32 table) : args_(args), table_(table) {
    const u32 last_of_chunk = 32 * lane_index() + 31;
    chunk_end_ = running_sum(32 * lane_index() < args.groups.experts ? entry(last_of_chunk).y : 0);
  }

  u32 count() const { return __shfl_sync(~0U, chunk_end_, 31) * args_.output_tiles.value; }

  ExpertTile operator[](u32 number) const {
    const u32 along_rows = args_.output_tiles.divide(number);
    const u32 chunk = __popc(__ballot_sync(~0U, chunk_end_ <= along_rows));
    const u32 previous_end = __shfl_sync(~0U, chunk_end_, chunk - 1), before_chunk = chunk > 0 ? previous_end : 0;
    const u32 within = __popc(__ballot_sync(~0U, before_chunk + entry(32 * chunk + lane_index()).y <= along_rows));
    const u32 expert = 32 * chunk + within;
    const uint2 own = entry(expert), previous = expert > 0 ? entry(expert - 1) : uint2{};
    const u32 before = before_chunk + (within > 0 ? previous.y : 0), tiles = before_chunk + own.y - before;

    // A large group goes in bands, whose rows stay in L2 while the weights pass.
    const u32 band = (along_rows - before) / kBand * kBand, band_width = min(kBand, tiles - band);
    const u32 in_band = number - (before + band) * args_.output_tiles.value;
    const u32 output_tile = in_band / band_width, row_tile = band + in_band - output_tile * band_width;

    const u32 granules = (own.x - previous.x + kGranule - 1) / kGranule, each = granules / tiles;
    const u32 larger = granules - each * tiles;
    const u32 first_row = previous.x + (row_tile * each + min(row_tile, larger)) * kGranule;
    const int rows = min((each + (row_tile < larger)) * kGranule, own.x - first_row);
    return {expert, output_tile * kOutputs, first_row, __shfl_sync(~0U, rows, 0)};
  }

 private:
  static constexpr u32 kBand = 8;

  uint2 entry(u32 expert) const { return shared_at<uint2>(table_ + 8 * expert); }

  const ExpertArguments& args_;
  u32 table_;
  u32 chunk_end_;  ///< The tiles along the rows, up to the end of this lane's chunk.
};

}  // namespace warptune::gpu
