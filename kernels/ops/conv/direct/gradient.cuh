// The weight gradient by plain multiply-adds. One kernel accumulates over each thread's pixels, and a second reduces
// the threads' partial sums.
#pragma once

#include "kernels/ops/conv/direct/tile.cuh"
#include "kernels/ops/conv/total/kernel.cuh"

namespace warptune::gpu {

/// In the weight gradient, a thread's vector index selects its weights: [depth tap][output vector][input chunk].
template <class C>
struct GradientVector {
  u32 chunk, output, depth_tap;

  GradientVector(const DirectArguments& args, u32 vector) {
    const u32 rest = args.chunks.divide(vector);
    chunk = vector - rest * args.chunks.value;
    depth_tap = rest * C::kVector / args.epilogue.rows;
    output = rest * C::kVector - depth_tap * args.epilogue.rows;
  }
};

template <class C, class EpilogueOp>
void direct_conv(const DirectArguments& args) {
  using T = typename C::Element;
  const DirectThread thread(args);
  const GradientVector<C> weights(args, thread.vector);
  const T* channels = first_input<C>(args, weights.output, weights.chunk);
  const T* gradient = static_cast<const T*>(args.other.data) + weights.output * args.other.inner_steps[0];
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (!thread.has_work) return;

  f32 accumulators[TapOrder<C>::kCount] = {};
#pragma unroll 1
  for (u32 tile = thread.worker; tile < args.tile_count; tile += args.workers) {
    // The tile's size divides the image's. A pixel outside the image would multiply an infinite input by 0, giving NaN.
    const Digits corner = tile_corner<C>(args.tiles, tile);
    const T* from = gradient + corner.dot(args.other.outer_steps);
    Channels<T, C::kVector> y[C::kTileP][C::kTileQ];
#pragma unroll
    for (u32 n = 0; n < C::kTileP * C::kTileQ; ++n) {
      const Digits pixel{{n % C::kTileQ, n / C::kTileQ}};
      y[pixel.of[1]][pixel.of[0]] = load_channels<C::kVector>(from + pixel.dot(args.other.outer_steps), true);
    }
    for_tile_inputs<C>(args, channels, corner, weights.depth_tap, [&](int p, int q, int r, int s, const auto& inputs) {
#pragma unroll
      for (int n = 0; n < TapOrder<C>::kPerTap; ++n) {
        f32& accumulator = accumulators[TapOrder<C>::of(r, s, n)];
        accumulator = fmaf(inputs[C::kDepthwise ? n : n / C::kVector], y[p][q][n % C::kVector], accumulator);
      }
    });
  }

  f32* to = args.partial_sums + u64{thread.worker} * TapOrder<C>::kCount * args.vectors + thread.vector;
#pragma unroll
  for (int n = 0; n < TapOrder<C>::kCount; ++n) to[u64{args.vectors} * n] = accumulators[n];
}

template <class C, class EpilogueOp>
void direct_conv_total(const DirectArguments& args) {
  reduce_partial_sums<EpilogueOp>(
      args.epilogue, args.partial_sums, args.workers, TapOrder<C>::kCount * args.vectors, [&](u32 item) {
        const TapOrder<C> at(item / args.vectors);
        const GradientVector<C> weights(args, item % args.vectors);
        const u32 tap = (weights.depth_tap * C::kTapsP + at.r) * C::kTapsQ + at.s;
        return Corner{0, weights.output + at.output, (tap * args.chunks.value + weights.chunk) * C::kChunk + at.input};
      });
}

}  // namespace warptune::gpu
