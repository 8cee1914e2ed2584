// How the producers' threads load one operand. Shared by host and device code.
#pragma once

namespace warptune::gpu {

struct ThreadLoad {
  int rows;               ///< The rows of a tile that are loaded, a multiple of 8.
  bool rows_are_outer;    ///< The tile's rows are the view's outer index, and K is its inner one.
  bool lanes_along_rows;  ///< Neighbouring lanes load neighbouring rows, and not neighbouring values of K.
  int words;              ///< What a lane loads at once: 1 for an element or a pair, or 4 for 16 bytes along K.
  bool is_walk_even;      ///< The index along which the lanes do not run is evenly spaced, at its first step.
};

}  // namespace warptune::gpu
