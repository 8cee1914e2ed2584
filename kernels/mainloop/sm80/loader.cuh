// The operand loader for any strides: every thread copies its pieces of a tile, by cp.async where they are wide enough.
#pragma once

#include "kernels/epilogue/arguments.h"
#include "kernels/ptx/memory.cuh"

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

  // Pass constants to these two, so that they become immediate offsets. Pass what differs between lanes to from().
  u32 address(u32 row, u32 k) const { return base + offset_of(row, k); }
  template <class V = T>
  V at(u32 row, u32 k) const {
    return shared_at<V>(base, offset_of(row, k));
  }
};

/// How a block's threads share the copying of a tile, in pieces of kVector elements that are contiguous and aligned in
/// global memory. A piece lies wholly inside its operand or wholly outside, and then becomes zero.
template <class Tile, int kVector, int kThreads>
struct Pieces {
  using T = typename Tile::Element;
  static constexpr int kBytes = kVector * sizeof(T);
  static constexpr int kThreadsPerLine = Tile::kLineLength / kVector;
  static constexpr int kLinesPerPass = kThreads / kThreadsPerLine;
  static_assert(kThreads % kThreadsPerLine == 0);
  static_assert(kVector == 1 || kBytes >= 4, "cp.async moves 4, 8 or 16 bytes");

  // The position of this thread's first piece.
  static u32 own_line() { return threadIdx.x / kThreadsPerLine; }
  static u32 own_place() { return threadIdx.x % kThreadsPerLine * kVector; }
  static u32 own_row() { return Tile::kIsKMajor ? own_line() : own_place(); }
  static u32 own_k() { return Tile::kIsKMajor ? own_place() : own_line(); }

  /// Whether this thread has a piece so many lines after its first.
  static bool has(int line) { return Tile::kLines % kLinesPerPass == 0 || own_line() + line < Tile::kLines; }

  static void copy(Tile tile, int line, const T* from, bool valid) {
    const u32 to = tile.from(own_row(), own_k()).base;
    if constexpr (kBytes >= 4) {
      copy_async<kBytes>(to + line * Tile::kPitch, from, valid);
    } else {
      shared_at<T>(to, line * Tile::kPitch) = valid ? *from : T{};
    }
  }
};

/// Loads `rows` by `depth` of a strided matrix.
template <class Tile, int kVector, int kThreads>
class CopyLoader {
  using P = Pieces<Tile, kVector, kThreads>;
  using T = typename Tile::Element;

 public:
  CopyLoader(const View& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
      : view_(view), rows_left_(rows - row - P::own_row()), depth_left_(depth - k - P::own_k()) {
    from_ = static_cast<const T*>(view.data) + batch * view.batch_stride + (row + P::own_row()) * view.row_stride +
            (k + P::own_k()) * view.column_stride;
  }

  /// Starts to copy the next step. It has no branch, so that the compiler can spread it among the multiplications.
  void load(Tile tile) {
    const bool inside = (Tile::kIsKMajor ? depth_left_ : rows_left_) > 0;
    const int lines = inside ? (Tile::kIsKMajor ? rows_left_ : depth_left_) : 0;
    const i64 pass_stride = P::kLinesPerPass * (Tile::kIsKMajor ? view_.row_stride : view_.column_stride);
    const T* from = from_;
#pragma unroll(P::kBytes >= 4 ? 16 : 8)
    for (int line = 0; line < Tile::kLines; line += P::kLinesPerPass, from += pass_stride) {
      if (P::has(line)) P::copy(tile, line, from, line < lines);
    }
    from_ += Tile::kTileDepth * view_.column_stride;
    depth_left_ -= Tile::kTileDepth;
  }

 protected:
  void move(i64 elements) { from_ += elements; }

 private:
  const View& view_;
  const T* from_;
  int rows_left_;
  int depth_left_;
};

}  // namespace warptune::gpu
