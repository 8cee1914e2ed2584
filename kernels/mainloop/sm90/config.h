// What is compiled into a kernel of the Hopper main loop. Shared by host and device code.
#pragma once

namespace warptune::gpu {

/// How a tile reaches global memory.
enum class StorePath {
  kDirect,      ///< From registers, at any strides.
  kRows,        ///< Through shared memory, for rows of neighbouring elements at any alignment.
  kPieces,      ///< Through shared memory in pieces of 16 bytes, for rows or columns that are not evenly spaced.
  kTma,         ///< By TMA, for rows that start and end on 16 bytes. TMA writes no smaller piece.
  kTmaColumns,  ///< By TMA, for such columns of 16-bit elements.
};

struct HopperConfig {
  int element_bytes;                 ///< The size of an element of either operand.
  bool is_integer;                   ///< The accumulators are i32 and not f32.
  bool promotes;                     ///< The operands are 8-bit floats, whose products are promoted to f32 as they go.
  bool left_k_major, right_k_major;  ///< K is the operand's contiguous axis.
  int tile_m, tile_n, tile_k;
  int empty_slices;       ///< This many 32-byte slices at the end of each K step are padding, and are not multiplied.
  int products;           ///< 2 for a gated pair, whose second product takes the third operand as its weights.
  bool third_is_left;     ///< In the second product, the third operand replaces the left one and not the right.
  int consumers;          ///< The warpgroups that multiply.
  bool pingpong;          ///< Two consumers take whole tiles in turn, instead of dividing each tile by rows.
  bool loads_by_threads;  ///< Producer warpgroups load operands through their registers, and not only by TMA.
  int producer_registers, consumer_registers;  ///< A thread's registers after setmaxnreg, or 0 if none are moved.
  bool dynamic;                                ///< Clusters claim their tiles from a counter.
  bool splits_tiles;                           ///< The last wave's tiles are split along K, by split-K or stream-K.
  bool settle;                                 ///< A second kernel reduces the split tiles.
  StorePath store_path;

  /// The rows of a tile that one consumer holds.
  [[nodiscard]] constexpr int consumer_rows() const { return pingpong ? tile_m : tile_m / consumers; }
  /// The warps that read each stage, and between them hold its tile.
  [[nodiscard]] constexpr int tile_warps() const { return pingpong ? 4 : 4 * consumers; }
  /// The warpgroups that do not multiply. With none, the producer is a lone warp, which cannot hand on its registers.
  [[nodiscard]] constexpr int producer_groups() const {
    return loads_by_threads ? 4 - consumers : producer_registers > 0;
  }
  [[nodiscard]] constexpr int threads() const {
    return 128 * consumers + (producer_groups() > 0 ? 128 * producer_groups() : 32);
  }
};

}  // namespace warptune::gpu
