// A correlation of an image of a few channels, with wgmma. The image's rows are dense, and TMA loads them unchanged.
//
// Each row of a window is then contiguous. It is padded with zeros to whole chunks of 8 elements, and two chunks make
// one K step. A warp computes a piece that is 16 pixels wide. It goes down the rows, so that an input row in its
// registers serves several output rows.
#pragma once

#include "kernels/ops/conv/ring/pipeline.cuh"
#include "kernels/ops/conv/wgmma_pixels.cuh"

namespace warptune::gpu {

template <class C>
class DenseImageWarp {
  using Piece = TilePiece<C>;
  using Stage = StageLayout<C>;

 public:
  /// The whole block calls this, to copy the weights of 64 outputs into shared memory.
  static void stage_weights(const TilePipelineArguments& args, u32 first_output) {
    constexpr u32 kPaddedRow = 8 * kChunks;
    const WindowView& filter = args.filter;
    const u32 outputs = args.epilogue.columns - first_output;
#pragma unroll 1
    for (u32 k = threadIdx.x; k < 16 * kSteps; k += C::kThreads) {
      const u32 r = k / kPaddedRow, in_row = k % kPaddedRow;
      const u16* from = static_cast<const u16*>(filter.data) + first_output * filter.outer_steps[3] +
                        Digits{{in_row % C::kGroupChannels, in_row / C::kGroupChannels, r}}.dot(filter.inner_steps);
      const u32 count = r < C::kTapsP && in_row < kWindowRow ? outputs : 0;
      u16 weights[64];
#pragma unroll
      for (u32 output = 0; output < 64; ++output, from += filter.outer_steps[3])
        weights[output] = output < count ? *from : 0;
      const u32 panel = TilePipeline<C>::weights_address() + k / 64 * WeightLayout::kPanelBytes;
#pragma unroll
      for (u32 output = 0; output < 64; ++output)
        shared_at<u16>(panel + WeightLayout::offset_in_panel(output, k % 64 * 2)) = weights[output];
    }
    fence_for_tma();
    __syncthreads();
  }

  /// `window` is the address of the window of this lane's upper pixel. It calls store(p, accumulators) for each row of
  /// the piece.
  template <class Store>
  static void correlate(u32 window, Store store) {
    const MatrixDescriptor weights(TilePipeline<C>::weights_address(), 16);
    u32 rows[Piece::kInputHeight][kChunks][2];
#pragma unroll
    for (int p = 0; p < C::kPieceP; ++p) {
      u32 left_operands[4 * kSteps] = {};
#pragma unroll
      for (int r = 0; r < C::kTapsP; ++r) {
        const int y = p * C::kStrideP + r * C::kDilationP;
        if (!is_read_by_previous_row(p, y)) load_row(rows[y], window, y);
#pragma unroll
        for (int n = 0; n < 2 * kChunks; ++n) left_operands[2 * kChunks * r + n] = rows[y][n / 2][n % 2];
      }
      pin(left_operands);
      f32 accumulators[32];
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        C::wgmma(accumulators, left_operands + 4 * step, weights.at(WeightLayout::step_offset(step)), step > 0);
      wgmma_commit();
      wgmma_wait<0>();
      pin(accumulators);
      store(p, accumulators);
    }
  }

 private:
  /// The elements in one row of a window, and the chunks that hold them.
  static constexpr int kWindowRow = C::kTapsQ * C::kGroupChannels, kChunks = (kWindowRow + 7) / 8;
  static constexpr int kSteps = (C::kTapsP * kChunks + 1) / 2;

  /// An input row stays in registers only from one output row to the next.
  static constexpr bool is_read_by_previous_row(int p, int y) {
    for (int r = 0; p > 0 && r < C::kTapsP; ++r) {
      if (Piece::output_row(y, r) == p - 1) return true;
    }
    return false;
  }

  /// Loads row `y` of the windows of this lane's two pixels, as a LaneFragment for each chunk. A window may start in
  /// the middle of a 32-bit word, so each pair is cut out of two words. The elements past its row's end are set to
  /// zero.
  static void load_row(u32 (&pairs)[kChunks][2], u32 window, int y) {
    constexpr int kHalfBytes =
        2 * 8 * C::kStrideQ * C::kGroupChannels;  // From the upper pixel's window to the lower's.
    const u32 column = LaneFragment::column(), word = (window & ~3U) + 2 * column;
#pragma unroll
    for (int n = 0; n < 2 * kChunks; ++n) {
      const int chunk = n / 2, half = n % 2, offset = y * Stage::kRowBytes + 16 * chunk + half * kHalfBytes;
      const u32 pair = __funnelshift_r(shared_at<u32>(word, offset), shared_at<u32>(word, offset + 4), 8 * window);
      const u32 remaining = kWindowRow - 8 * chunk;
      pairs[chunk][half] = pair & (remaining >= 8 || column + 1 < remaining ? ~0U : column < remaining ? 0xFFFF : 0);
    }
  }
};

template <class C, class EpilogueOp>
void hopper_image(const TilePipelineArguments& args) {
  using Warp = DenseImageWarp<C>;
  const TilePipeline<C> pipeline(args);
  const WgmmaPixelWriter<C, EpilogueOp> writer(args.epilogue, pipeline.first_output());
  Warp::stage_weights(args, pipeline.first_output());
  const u32 piece = warp_index(), top = piece / TilePiece<C>::kAcross * C::kPieceP;
  const u32 q = piece % TilePiece<C>::kAcross * C::kPieceQ + LaneFragment::row();  // This lane's upper pixel.
  const u32 window =
      top * C::kStrideP * StageLayout<C>::kRowBytes + 2 * (args.row_skew + q * C::kStrideQ * C::kGroupChannels);

  pipeline.for_each_tile([&](u32 stage, const OutputTile& tile) {
    Warp::correlate(stage + window, [&](int p, const f32(&accumulators)[32]) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (tile.has(top + p, q + 8 * half)) writer.store(tile.at(top + p, q + 8 * half, 0).row, accumulators, half);
      }
    });
  });
}

}  // namespace warptune::gpu
