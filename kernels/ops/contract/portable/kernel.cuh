// The portable main loop over tensors of several modes, at any strides.
#pragma once

#include "kernels/mainloop/sm80/kernel.cuh"
#include "kernels/ops/contract/portable/arguments.h"

namespace warptune::gpu {

/// The loader for tiles that lie within the finest mode of the rows and of K. Each is a matrix, and only its corner
/// moves.
template <class Tile, int kVector, int kThreads, int kBatchModes, int kRowModes, int kDepthModes>
class CornerLoader : CopyLoader<Tile, kVector, kThreads> {
  using Matrix = CopyLoader<Tile, kVector, kThreads>;

 public:
  CornerLoader(const ModeView& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
      : Matrix(view, 0, 0, rows - row, 0, depth - k), view_(view), k_(k) {
    Matrix::move(view.batches.offset_of<kBatchModes>(batch) + view.rows.offset_of<kRowModes>(row) + offset_of(k));
  }

  void load(Tile tile) {
    Matrix::load(tile);
    if constexpr (kDepthModes > 1) {
      Matrix::move(offset_of(k_ + Tile::kTileDepth) - offset_of(k_) - Tile::kTileDepth * view_.column_stride);
      k_ += Tile::kTileDepth;
    }
  }

 private:
  i64 offset_of(u32 k) const { return view_.depth.offset_of<kDepthModes>(k); }

  const ModeView& view_;
  u32 k_;
};

/// The loader for any tile. It computes each piece's address separately.
template <class Tile, int kVector, int kThreads, int kBatchModes, int kRowModes, int kDepthModes>
class ModeLoader {
  using P = Pieces<Tile, kVector, kThreads>;
  using T = typename Tile::Element;

 public:
  ModeLoader(const ModeView& view, u32 batch, u32 row, u32 rows, u32 k, u32 depth)
      : view_(view),
        data_(static_cast<const T*>(view.data) + view.batches.offset_of<kBatchModes>(batch)),
        row_(row + P::own_row()),
        rows_(rows),
        k_(k + P::own_k()),
        depth_(depth) {}

  void load(Tile tile) {
    asm volatile("" : "+r"(row_));  // Otherwise every line's offset is kept from step to step, in too many registers.
#pragma unroll 4
    for (int line = 0; line < Tile::kLines; line += P::kLinesPerPass) {
      const u32 row = Tile::kIsKMajor ? row_ + line : row_, k = Tile::kIsKMajor ? k_ : k_ + line;
      const T* from = data_ + view_.rows.offset_of<kRowModes>(row) + view_.depth.offset_of<kDepthModes>(k);
      if (P::has(line)) P::copy(tile, line, from, row < rows_ && k < depth_);
    }
    k_ += Tile::kTileDepth;
  }

 private:
  const ModeView& view_;
  const T* data_;
  u32 row_, rows_;
  u32 k_, depth_;
};

template <class C, class EpilogueOp>
void portable_contract(const PortableArguments<ModeView>& args) {
  portable_gemm<C, EpilogueOp>(args);
}

}  // namespace warptune::gpu
