// What is compiled into a kernel of the portable main loop. Shared by host and device code.
#pragma once

namespace warptune::gpu {

/// The unit that multiplies.
enum class Multiplier {
  kTensorCores,  ///< For 8-bit, 16-bit and tf32 operands.
  kF64Cores,     ///< For f64, and for f32 where those tensor cores outrun its FMAs. Widening loses nothing.
  kFma,          ///< For f32.
};

struct PortableConfig {
  Multiplier multiplier;
  int tile_m, tile_n, tile_k;
  int warps_m, warps_n;  ///< The warps that divide a tile, along M and along N.
  int stages;
  bool splits_tiles;                 ///< The last wave's tiles are split along K, by split-K or stream-K.
  bool left_k_major, right_k_major;  ///< The operand's lines in shared memory run along K.
  int left_vector, right_vector;     ///< The elements in one copy.
  int left_padding, right_padding;   ///< The bytes after each line.
};

}  // namespace warptune::gpu
