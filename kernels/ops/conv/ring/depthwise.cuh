// A depthwise correlation. A thread keeps the weights of two channels in registers, and computes one piece of each
// tile.
#pragma once

#include "kernels/ops/conv/ring/pipeline.cuh"

namespace warptune::gpu {

template <class C>
class DepthwiseThread {
  using T = typename C::Element;
  using Piece = TilePiece<C>;

 public:
  /// The whole block constructs these. It reads the weights in their order in memory, and transposes them through
  /// shared memory. The thread's two channels start at `channel` within the slab.
  DepthwiseThread(const TilePipelineArguments& args, u32 first_output, u32 channel) {
    constexpr u32 kTapBytes = 2 * C::kSlab + 4, kCount = C::kSlab * kTaps, kPasses = (kCount - 1) / C::kThreads + 1;
    const WindowView& filter = args.filter;
    const auto weight_of = [](u32 pass) { return min(threadIdx.x + pass * C::kThreads, kCount - 1); };
    T loaded[kPasses];
#pragma unroll
    for (u32 pass = 0; pass < kPasses; ++pass) {
      const u32 tap = weight_of(pass) % kTaps;
      const u32 output = min(first_output + weight_of(pass) / kTaps, args.epilogue.columns - 1);
      loaded[pass] = static_cast<const T*>(
          filter.data)[output * filter.batch_stride + filter_position<C>(tap).dot(filter.inner_steps)];
    }
#pragma unroll
    for (u32 pass = 0; pass < kPasses; ++pass) {
      if (threadIdx.x + pass * C::kThreads < kCount)
        shared_at<T>(TilePipeline<C>::weights_address() + weight_of(pass) % kTaps * kTapBytes +
                     2 * (weight_of(pass) / kTaps)) = loaded[pass];
    }
    __syncthreads();
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const auto pair = shared_at<Channels<T, 2>>(TilePipeline<C>::weights_address() + 2 * channel, tap * kTapBytes);
      weights_[tap][0] = pair[0];
      weights_[tap][1] = pair[1];
    }
  }

  /// Reads each input pixel of the piece once, starting at the address `input`. It calls store(p, accumulators) for
  /// each output row as soon as that row is complete.
  template <class Store>
  void correlate(u32 input, Store store) const {
    f32 accumulators[C::kPieceP][C::kPieceQ][2] = {};
#pragma unroll
    for (int y = 0; y < Piece::kInputHeight; ++y) {
      Channels<T, 2> row[Piece::kInputWidth];
#pragma unroll
      for (int x = 0; x < Piece::kInputWidth; ++x)
        row[x] = shared_at<Channels<T, 2>>(input, StageLayout<C>::pixel_offset(y, x));
#pragma unroll
      for (int r = 0; r < C::kTapsP; ++r) {
        const int p = Piece::output_row(y, r);
        if (p < 0) continue;
#pragma unroll
        for (int n = 0; n < C::kTapsQ * 2 * C::kPieceQ; ++n) {
          const int s = n / (2 * C::kPieceQ), e = n / C::kPieceQ % 2, q = n % C::kPieceQ;
          accumulators[p][q][e] =
              fmaf(row[q * C::kStrideQ + s * C::kDilationQ][e], weights_[r * C::kTapsQ + s][e], accumulators[p][q][e]);
        }
        if (r == C::kTapsP - 1) store(p, accumulators[p]);
      }
    }
  }

 private:
  static constexpr int kTaps = C::kTapsP * C::kTapsQ;

  f32 weights_[kTaps][2];
};

template <class C, class EpilogueOp>
void hopper_depthwise(const TilePipelineArguments& args) {
  using Stage = StageLayout<C>;
  constexpr u32 kThreadsPerPiece = C::kSlab / 2;
  const TilePipeline<C> pipeline(args);
  const u32 channel = threadIdx.x % kThreadsPerPiece * 2, piece = threadIdx.x / kThreadsPerPiece;
  const u32 top = piece / TilePiece<C>::kAcross * C::kPieceP, left = piece % TilePiece<C>::kAcross * C::kPieceQ;
  const u32 output = pipeline.first_output() + channel;
  const ChannelEpilogue<EpilogueOp, 2> epilogue(args.epilogue, output);
  const DepthwiseThread<C> thread(args, pipeline.first_output(), channel);

  pipeline.for_each_tile([&](u32 stage, const OutputTile& tile) {
    if (!tile.has(top, left) || output >= args.epilogue.columns) return;
    const u32 offset = (top * C::kStrideP * Stage::kWidth + left * C::kStrideQ) * Stage::kPixelBytes + 2 * channel;
    thread.correlate(stage + offset, [&](int p, const f32(&accumulators)[C::kPieceQ][2]) {
      if (tile.has(top + p, left))
        store_pixels<EpilogueOp, C::kStoresVectors>(epilogue, tile.at(top + p, left, output), tile.width - left,
                                                    accumulators);
    });
  });
}

}  // namespace warptune::gpu
