// How a tile of input lies in a pipeline stage, and how its output is divided among threads or warps.
#pragma once

#include "kernels/ops/conv/pixel.cuh"

namespace warptune::gpu {

/// A stage holds one tile of input with its halo, row by row. Each pixel has kLoadedChannels 16-bit channels.
/// With kDenseRows, those elements are a whole row instead, starting at the 16-byte boundary before its first pixel.
template <class C>
struct StageLayout {
  static constexpr int kHeight = input_height<C>(C::kTileP), kWidth = input_width<C>(C::kTileQ);
  static constexpr u32 kPixelBytes = 2 * C::kLoadedChannels;
  static constexpr u32 kRowBytes = C::kDenseRows ? kPixelBytes : kWidth * kPixelBytes;
  static constexpr u32 kBytes = kHeight * kRowBytes;

  /// The byte offset of an input pixel. It does not apply to dense rows.
  static constexpr u32 pixel_offset(u32 y, u32 x) { return (y * kWidth + x) * kPixelBytes; }
};

/// The kPieceP by kPieceQ output pixels of a tile that one thread or warp computes. Pieces are numbered row by row,
/// with kAcross in each row.
template <class C>
struct TilePiece {
  static constexpr u32 kAcross = C::kTileQ / C::kPieceQ;
  static constexpr int kInputHeight = input_height<C>(C::kPieceP), kInputWidth = input_width<C>(C::kPieceQ);

  /// The output row that reads row `y` of the piece's input through row `r` of the filter, or -1 if none does.
  static constexpr int output_row(int y, int r) {
    const int from_top = y - r * C::kDilationP, p = from_top / C::kStrideP;
    return from_top >= 0 && from_top % C::kStrideP == 0 && p < C::kPieceP ? p : -1;
  }
};

/// Where a tile lies in the output, which is addressed as a matrix of pixels by channels.
struct OutputTile {
  u32 first_pixel;
  u32 image_width;
  u32 height, width;  ///< The part of the tile that is inside the image.

  bool has(u32 p, u32 q) const { return p < height && q < width; }
  Corner at(u32 p, u32 q, u32 channel) const { return {0, first_pixel + p * image_width + q, channel}; }
};

}  // namespace warptune::gpu
