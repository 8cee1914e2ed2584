// How the producers' threads load one operand. Shared by host and device code.
#pragma once

namespace warptune::gpu {

struct ThreadLoad {
  int rows;               ///< The rows of a tile that are loaded, a multiple of 8.
  bool rows_are_outer;    ///< The tile's rows are the view's outer index, and K is its inner one.
  bool lanes_along_rows;  ///< Neighbouring lanes load neighbouring rows, and not neighbouring values of K.
  int words;              ///< What a lane loads at once: 1 for an element or a pair, or 4 for 16 bytes along K.
  bool is_walk_even;      ///< The index along which the lanes do not run is evenly spaced, at its first step.
  int first_tap_digit;    ///< The digit of the inner index that is the tap along the width.
  int checked_q, checked_p, checked_z;  ///< The taps along each axis that has padding, and 0 for the others.
};

}  // namespace warptune::gpu
