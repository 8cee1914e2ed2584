// The portable main loop with a loader of sliding windows, at any strides.
#pragma once

#include "kernels/mainloop/sm80/kernel.cuh"
#include "kernels/ops/conv/index_parts.cuh"

namespace warptune::gpu {

/// The tile's rows are the view's outer index if kRowsAreOuter, and its inner one if not.
///
/// A thread copies the piece at one place of several lines of the tile. The lanes that share those lines form a team.
/// Each works out the IndexPart of a few lines, and gets the others' by shuffles.
template <class Tile, int kVector, int kThreads, bool kRowsAreOuter, class Parts>
class WindowLoader {
  using P = Pieces<Tile, kVector, kThreads>;
  using T = typename Tile::Element;
  static constexpr bool kLinesAreOuter = Tile::kIsKMajor == kRowsAreOuter;
  static constexpr int kTeam = P::kThreadsPerLine < 32 ? P::kThreadsPerLine : 32;
  static constexpr int kPasses = (Tile::kLines + P::kLinesPerPass - 1) / P::kLinesPerPass;
  static constexpr int kHeldLines = (kPasses + kTeam - 1) / kTeam;

 public:
  WindowLoader(const WindowView& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
      : view_(view),
        data_(static_cast<const T*>(view.data) + batch * view.batch_stride),
        rows_left_(rows - row - P::own_row()),
        k_(k + P::own_k()),
        depth_(depth) {
    move_to<Tile::kIsKMajor>(row + P::own_row());
  }

  void load(Tile tile) {
    move_to<!Tile::kIsKMajor>(k_);
    const int depth_left = depth_ - k_;
    const bool inside = (Tile::kIsKMajor ? depth_left : rows_left_) > 0;
    const int lines = inside ? (Tile::kIsKMajor ? rows_left_ : depth_left) : 0;
    const T* from = data_ + place_.offset;
#pragma unroll
    for (int held = 0; held < kHeldLines; ++held) {
      asm volatile("" : "+r"(lines_[held].offset), "+r"(lines_[held].bits));  // Or every shuffle's result is kept.
#pragma unroll(8)
      for (int lane = 0; lane < kTeam && held * kTeam + lane < kPasses; ++lane) {
        const int line = (held * kTeam + lane) * P::kLinesPerPass;
        const IndexPart part = Parts::held_by(lane, lines_[held], kTeam);
        if (P::has(line)) P::copy(tile, line, from + part.offset, line < lines && (part.bits & place_.bits) == 0);
      }
    }
    k_ += Tile::kTileDepth;
  }

 private:
  /// `index` is this thread's first line, or its place in every line.
  template <bool kLines>
  void move_to(u32 index) {
    if constexpr (kLines) {
#pragma unroll
      for (int held = 0; held < kHeldLines; ++held) {
        const u32 pass = held * kTeam + threadIdx.x % kTeam;
        lines_[held] = Parts::template of<kLinesAreOuter>(view_, index + pass * P::kLinesPerPass);
      }
    } else {
      place_ = Parts::template of<!kLinesAreOuter>(view_, index);
    }
  }

  const WindowView& view_;
  const T* data_;
  int rows_left_;
  u32 k_, depth_;
  IndexPart place_, lines_[kHeldLines];
};

/// For a window that has no IndexParts. It splits both indices of every piece, which takes several times as long.
template <class Tile, int kVector, int kThreads, bool kRowsAreOuter, bool kGathers>
class GeneralWindowLoader {
  using P = Pieces<Tile, kVector, kThreads>;
  using T = typename Tile::Element;

 public:
  GeneralWindowLoader(const WindowView& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
      : view_(view),
        data_(static_cast<const T*>(view.data) + batch * view.batch_stride),
        row_(row + P::own_row()),
        rows_(rows),
        k_(k + P::own_k()),
        depth_(depth) {}

  void load(Tile tile) {
    asm volatile("" : "+r"(row_));  // Otherwise every line's digits are kept from step to step, in too many registers.
#pragma unroll(P::kBytes >= 4 ? 2 : 4)
    for (int line = 0; line < Tile::kLines; line += P::kLinesPerPass) {
      const u32 row = Tile::kIsKMajor ? row_ + line : row_, k = Tile::kIsKMajor ? k_ : k_ + line;
      const Digits outer = view_.outer.split(kRowsAreOuter ? row : k),
                   inner = view_.inner.split(kRowsAreOuter ? k : row);
      i64 offset = outer.dot(view_.outer_steps) + inner.dot(view_.inner_steps);
      bool exists = row < rows_ && k < depth_ && view_.holds(outer, inner);
      if constexpr (kGathers) {
        const i64 channel = inner.of[0] * view_.inner_steps[0];
        const i64 pixel = exists ? row_offset(view_.table, offset - channel) : -1;
        exists = pixel >= 0;
        offset = pixel + channel;
      }
      if (P::has(line)) P::copy(tile, line, data_ + offset, exists);
    }
    k_ += Tile::kTileDepth;
  }

 private:
  const WindowView& view_;
  const T* data_;
  u32 row_, rows_;
  u32 k_, depth_;
};

template <class C, class EpilogueOp>
void portable_conv(const PortableArguments<WindowView>& args) {
  portable_gemm<C, EpilogueOp>(args);
}

}  // namespace warptune::gpu
