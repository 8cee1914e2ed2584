// A correlation of an image of a few channels, whose rows are dense runs of pixels and come by TMA as they lie.
//
// A row of a window is then one run of elements, which is cut into eights of terms. Two eights make a wgmma's left
// operand. A warp takes a strip of 16 columns and goes down its rows, so the terms in its registers serve several.
#pragma once

#include "kernels/ops/conv/ring/ring.cuh"
#include "kernels/ops/conv/wgmma_pixels.cuh"

namespace warptune::gpu {

template <class C>
class DenseImageStrip {
  using Ring = TileRing<C>;

 public:
  /// The whole block calls this.
  static void stage_weights(const RingArguments& args, u32 first_output) {
    constexpr u32 kTerms = 16 * kSteps;
    const WindowView& filter = args.filter;
    const u32 outputs = args.epilogue.columns - first_output;
#pragma unroll 1
    for (u32 term = threadIdx.x; term < kTerms; term += C::kThreads) {
      const u32 r = term / (8 * kEights), in_run = term % (8 * kEights);
      const u16* from = static_cast<const u16*>(filter.data) + first_output * filter.outer_steps[3] +
                        Digits{{in_run % C::kGroupChannels, in_run / C::kGroupChannels, r}}.dot(filter.inner_steps);
      const u32 count = r < C::kTapsP && in_run < kRun ? outputs : 0;
      u16 weights[64];
#pragma unroll
      for (u32 output = 0; output < 64; ++output, from += filter.outer_steps[3])
        weights[output] = output < count ? *from : 0;
      const u32 slab = Ring::weights() + term / 64 * kWeightSlabBytes;
#pragma unroll
      for (u32 output = 0; output < 64; ++output)
        shared_at<u16>(slab + weight_offset(output, term % 64 * 2)) = weights[output];
    }
    fence_for_tma();
    __syncthreads();
  }

  /// `window` is the first element that this lane's upper pixel sees. Calls done(p, sums) for each of the strip's rows.
  template <class Done>
  static void correlate(u32 window, Done done) {
    const MatrixDescriptor weights(Ring::weights(), 16);
    u32 rows[kPieceHeight<C>][kEights][2];
#pragma unroll
    for (int p = 0; p < C::kPieceP; ++p) {
      u32 terms[4 * kSteps] = {};
#pragma unroll
      for (int r = 0; r < C::kTapsP; ++r) {
        const int y = p * C::kStrideP + r * C::kDilationP;
        if (is_first_use(p, y)) load_row(rows[y], window, y);
#pragma unroll
        for (int n = 0; n < 2 * kEights; ++n) terms[2 * kEights * r + n] = rows[y][n / 2][n % 2];
      }
      pin(terms);
      f32 sums[32];
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < kSteps; ++step)
        C::wgmma(sums, terms + 4 * step, weights.at(step / 4 * kWeightSlabBytes + step % 4 * 32), step > 0);
      wgmma_commit();
      wgmma_wait<0>();
      pin(sums);
      done(p, sums);
    }
  }

 private:
  static constexpr int kRun = C::kTapsQ * C::kGroupChannels, kEights = (kRun + 7) / 8;
  static constexpr int kSteps = (C::kTapsP * kEights + 1) / 2;

  /// Only the row before is remembered.
  static constexpr bool is_first_use(int p, int y) {
    for (int r = 0; p > 0 && r < C::kTapsP; ++r) {
      if (output_row<C>(y, r) == p - 1) return false;
    }
    return true;
  }

  /// This lane's two terms of each eight, for its upper pixel and its lower. A run may start inside a word, and what
  /// follows it belongs to another window.
  static void load_row(u32 (&terms)[kEights][2], u32 window, int y) {
    const u32 own = lane_index() % 4 * 2, word = (window & ~3U) + 2 * own;
#pragma unroll
    for (int n = 0; n < 2 * kEights; ++n) {
      const int eight = n / 2, offset = y * Ring::kRowBytes + 16 * eight + n % 2 * 16 * C::kStrideQ * C::kGroupChannels;
      const u32 pair = __funnelshift_r(shared_at<u32>(word, offset), shared_at<u32>(word, offset + 4), 8 * window);
      const u32 left = kRun - 8 * eight;
      terms[eight][n % 2] = pair & (left >= 8 || own + 1 < left ? ~0U : own < left ? 0xFFFF : 0);
    }
  }
};

template <class C, class Formula>
void hopper_image(const RingArguments& args) {
  using Ring = TileRing<C>;
  constexpr u32 kAcross = C::kTileQ / 16;
  const Ring ring(args);
  const WgmmaPixelWriter<C, Formula> writer(args.epilogue, ring.first_output());
  DenseImageStrip<C>::stage_weights(args, ring.first_output());
  const u32 warp = warp_index(), top = warp / kAcross * C::kPieceP, q = warp % kAcross * 16 + lane_index() / 4;
  const u32 window = top * C::kStrideP * Ring::kRowBytes + 2 * (args.row_skew + q * C::kStrideQ * C::kGroupChannels);

  ring.for_each([&](u32 input, const OutputTile& tile) {
    DenseImageStrip<C>::correlate(input + window, [&](int p, const f32(&sums)[32]) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (tile.has(top + p, q + 8 * half)) writer.store(tile.at(top + p, q + 8 * half, 0).row, sums, half);
      }
    });
  });
}

}  // namespace warptune::gpu
