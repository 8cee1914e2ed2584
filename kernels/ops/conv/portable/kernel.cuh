// The portable main loop with a loader of sliding windows, at any strides.
#pragma once

#include "kernels/mainloop/sm80/kernel.cuh"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// The tile's rows are the view's outer index if kRowsAreOuter, and its inner one if not.
template <class Tile, int kVector, int kThreads, bool kRowsAreOuter, bool kGathers>
class WindowLoader {
  using P = Pieces<Tile, kVector, kThreads>;
  using T = typename Tile::Element;

 public:
  WindowLoader(const WindowView& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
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
