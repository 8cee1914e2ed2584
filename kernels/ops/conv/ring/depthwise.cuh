// A depthwise correlation. A thread keeps two channels' weights in registers, and sums a piece of each tile.
#pragma once

#include "kernels/ops/conv/ring/ring.cuh"

namespace warptune::gpu {

template <class C>
class DepthwiseThread {
  using T = typename C::Element;
  using Ring = TileRing<C>;

 public:
  /// The whole block makes these. The weights pass through shared memory, so that they are read as they lie.
  DepthwiseThread(const RingArguments& args, u32 first_output, u32 own_channel) {
    constexpr u32 kPitch = 2 * C::kSlab + 4, kCount = C::kSlab * kTaps, kTurns = (kCount - 1) / C::kThreads + 1;
    const WindowView& filter = args.filter;
    const auto item_of = [](u32 turn) { return min(threadIdx.x + turn * C::kThreads, kCount - 1); };
    T loaded[kTurns];
#pragma unroll
    for (u32 turn = 0; turn < kTurns; ++turn) {
      const u32 tap = item_of(turn) % kTaps,
                output = min(first_output + item_of(turn) / kTaps, args.epilogue.columns - 1);
      loaded[turn] =
          static_cast<const T*>(filter.data)[output * filter.batch_stride +
                                             Digits{{0, tap % C::kTapsQ, tap / C::kTapsQ}}.dot(filter.inner_steps)];
    }
#pragma unroll
    for (u32 turn = 0; turn < kTurns; ++turn) {
      if (threadIdx.x + turn * C::kThreads < kCount)
        shared_at<T>(Ring::weights() + item_of(turn) % kTaps * kPitch + 2 * (item_of(turn) / kTaps)) = loaded[turn];
    }
    __syncthreads();
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto pair = shared_at<Channels<T, 2>>(Ring::weights() + 2 * own_channel, tap * kPitch);
      weights_[tap][0] = pair[0];
      weights_[tap][1] = pair[1];
    }
  }

  /// Reads each input pixel of the piece once, and calls done(p, sums) for each row as soon as it is whole.
  template <class Done>
  void correlate(u32 input, Done done) const {
    constexpr int kPieceWidth = (C::kPieceQ - 1) * C::kStrideQ + (C::kTapsQ - 1) * C::kDilationQ + 1;
    f32 sums[C::kPieceP][C::kPieceQ][2] = {};
#pragma unroll
    for (int y = 0; y < kPieceHeight<C>; ++y) {
      Channels<T, 2> row[kPieceWidth];
#pragma unroll
      for (int x = 0; x < kPieceWidth; ++x)
        row[x] = shared_at<Channels<T, 2>>(input, (y * Ring::kWidth + x) * Ring::kPitch);
#pragma unroll
      for (int r = 0; r < C::kTapsP; ++r) {
        const int p = output_row<C>(y, r);
        if (p < 0) continue;
#pragma unroll
        for (int n = 0; n < C::kTapsQ * 2 * C::kPieceQ; ++n) {
          const int s = n / (2 * C::kPieceQ), e = n / C::kPieceQ % 2, q = n % C::kPieceQ;
          sums[p][q][e] =
              fmaf(row[q * C::kStrideQ + s * C::kDilationQ][e], weights_[r * C::kTapsQ + s][e], sums[p][q][e]);
        }
        if (r == C::kTapsP - 1) done(p, sums[p]);
      }
    }
  }

 private:
  static constexpr int kTaps = C::kTapsP * C::kTapsQ;

  f32 weights_[kTaps][2];
};

template <class C, class Formula>
void hopper_depthwise(const RingArguments& args) {
  using Ring = TileRing<C>;
  constexpr u32 kAcross = C::kTileQ / C::kPieceQ;
  const Ring ring(args);
  const u32 own_channel = threadIdx.x % (C::kSlab / 2) * 2, piece = threadIdx.x / (C::kSlab / 2);
  const u32 top = piece / kAcross * C::kPieceP, left = piece % kAcross * C::kPieceQ,
            output = ring.first_output() + own_channel;
  const ChannelEpilogue<Formula, 2> epilogue(args.epilogue, output);
  const DepthwiseThread<C> own(args, ring.first_output(), own_channel);

  ring.for_each([&](u32 input, const OutputTile& tile) {
    if (!tile.has(top, left) || output >= args.epilogue.columns) return;
    input += (top * C::kStrideP * Ring::kWidth + left * C::kStrideQ) * Ring::kPitch + 2 * own_channel;
    own.correlate(input, [&](int p, const f32(&sums)[C::kPieceQ][2]) {
      if (tile.has(top + p, left))
        store_pixels<Formula, C::kStoresVectors>(epilogue, tile.at(top + p, left, output), tile.columns_left - left,
                                                 sums);
    });
  });
}

}  // namespace warptune::gpu
