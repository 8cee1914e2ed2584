// The operand loader for any strides: every thread copies its pieces of a tile, by cp.async where they are wide enough.
#pragma once

#include "kernels/device/memory.cuh"
#include "kernels/gemm/arguments.h"

namespace warptune::gpu {

/// An operand's tile in a stage: kRows of M or N by kDepth of K, as lines along K if kKMajor and along the rows if not.
/// Lines are padded to keep a warp's reads on different banks.
template <class T, int kRows, int kDepth, bool kKMajor, int kLinePadding>
struct PaddedTile {
  using Element = T;
  static constexpr bool kIsKMajor = kKMajor;
  static constexpr int kTileDepth = kDepth;
  static constexpr int kLines = kKMajor ? kRows : kDepth;
  static constexpr int kLineLength = kKMajor ? kDepth : kRows;
  static constexpr u32 kPitch = kLineLength * sizeof(T) + kLinePadding;
  static constexpr u32 kBytes = kLines * kPitch;

  u32 base;

  static u32 offset_of(u32 row, u32 k) { return (kKMajor ? row : k) * kPitch + (kKMajor ? k : row) * sizeof(T); }
  PaddedTile from(u32 row, u32 k) const { return {base + offset_of(row, k)}; }

  // These take constants. What differs between lanes goes into from().
  u32 address(u32 row, u32 k) const { return base + offset_of(row, k); }
  template <class V = T>
  V at(u32 row, u32 k) const {
    return shared_at<V>(base, offset_of(row, k));
  }
};

/// kVector elements are contiguous and aligned in global memory. What lies outside the matrix becomes zero.
template <class Tile, int kVector, int kThreads>
class CopyLoader {
 public:
  using T = typename Tile::Element;

  CopyLoader(const View& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
      : view_(view), rows_left_(rows - row - own_row()), depth_left_(depth - k - own_k()) {
    from_ = static_cast<const T*>(view.data) + batch * view.batch_stride + (row + own_row()) * view.row_stride +
            (k + own_k()) * view.column_stride;
  }

  /// Starts to copy the next step.
  void load(Tile tile) {
    const int lines = Tile::kIsKMajor ? rows_left_ : depth_left_;
    const u32 valid = min(max(Tile::kIsKMajor ? depth_left_ : rows_left_, 0), kVector) * sizeof(T);
    if constexpr (kBytes < 4) {
      for_own_pieces(tile, [&](u32 to, const T* from, int line) { shared_at<T>(to) = line < lines && valid > 0 ? *from : T{}; });
    } else if (valid == kBytes && lines > (Tile::kLines - 1) / kLinesPerPass * kLinesPerPass) {
      for_own_pieces(tile, [](u32 to, const T* from, int) { copy_async<kBytes>(to, from); });
    } else {
      for_own_pieces(tile, [&](u32 to, const T* from, int line) { copy_async<kBytes>(to, from, line < lines ? valid : 0); });
    }
    from_ += Tile::kTileDepth * view_.column_stride;
    depth_left_ -= Tile::kTileDepth;
  }

 private:
  static constexpr int kBytes = kVector * sizeof(T);
  static constexpr int kThreadsPerLine = Tile::kLineLength / kVector;
  static constexpr int kLinesPerPass = kThreads / kThreadsPerLine;
  static_assert(kThreads % kThreadsPerLine == 0);
  static_assert(kVector == 1 || kBytes >= 4, "cp.async moves 4, 8 or 16 bytes");

  static u32 own_line() { return threadIdx.x / kThreadsPerLine; }
  static u32 own_place() { return threadIdx.x % kThreadsPerLine * kVector; }
  static u32 own_row() { return Tile::kIsKMajor ? own_line() : own_place(); }
  static u32 own_k() { return Tile::kIsKMajor ? own_place() : own_line(); }

  template <class Copy>
  void for_own_pieces(Tile tile, Copy copy) const {
    const i64 pass_stride = kLinesPerPass * (Tile::kIsKMajor ? view_.row_stride : view_.column_stride);
    const T* from = from_;
    const u32 to = tile.from(own_row(), own_k()).base;
#pragma unroll(kBytes >= 4 ? 16 : 8)
    for (int line = 0; line < Tile::kLines; line += kLinesPerPass, from += pass_stride) {
      if (Tile::kLines % kLinesPerPass != 0 && own_line() + line >= Tile::kLines) break;
      copy(to + line * Tile::kPitch, from, line);
    }
  }

  const View& view_;
  const T* from_;
  int rows_left_;
  int depth_left_;
};

}  // namespace warptune::gpu
