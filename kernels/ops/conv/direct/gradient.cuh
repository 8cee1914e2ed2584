// The weight gradient by plain multiply-adds. One kernel sums each thread's pixels, and a second adds the threads' sums
// in a fixed order.
#pragma once

#include "kernels/ops/conv/direct/tile.cuh"
#include "kernels/ops/conv/total/kernel.cuh"

namespace warptune::gpu {

/// What a vector stands for here: chunks first, then outputs, then the taps of the depth.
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

template <class C, class Formula>
void direct_conv(const DirectArguments& args) {
  using T = typename C::Element;
  const DirectPlace place(args);
  const GradientVector<C> own(args, place.vector);
  const T* channels = first_input<C>(args, own.output, own.chunk);
  const T* gradient = static_cast<const T*>(args.other.data) + own.output * args.other.inner_steps[0];
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (!place.has_work) return;

  f32 sums[TapOrder<C>::kCount] = {};
#pragma unroll 1
  for (u32 tile = place.worker; tile < args.tile_count; tile += args.workers) {
    // The tile divides the image: a pixel that is not there would turn an infinite input into NaN.
    const Digits corner = tile_corner<C>(args.tiles, tile);
    const T* from = gradient + corner.dot(args.other.outer_steps);
    Channels<T, C::kVector> y[C::kTileP][C::kTileQ];
#pragma unroll
    for (u32 n = 0; n < C::kTileP * C::kTileQ; ++n) {
      const Digits pixel{{n % C::kTileQ, n / C::kTileQ}};
      y[pixel.of[1]][pixel.of[0]] = load_channels<C::kVector>(from + pixel.dot(args.other.outer_steps), true);
    }
    for_tile_inputs<C>(args, channels, corner, own.depth_tap, [&](int p, int q, int r, int s, const auto& inputs) {
#pragma unroll
      for (int n = 0; n < TapOrder<C>::kPerTap; ++n) {
        f32& sum = sums[TapOrder<C>::of(r, s, n)];
        sum = fmaf(inputs[C::kDepthwise ? n : n / C::kVector], y[p][q][n % C::kVector], sum);
      }
    });
  }

  f32* to = args.partial_sums + u64{place.worker} * TapOrder<C>::kCount * args.vectors + place.vector;
#pragma unroll
  for (int n = 0; n < TapOrder<C>::kCount; ++n) to[u64{args.vectors} * n] = sums[n];
}

template <class C, class Formula>
void direct_conv_total(const DirectArguments& args) {
  store_totals<Formula>(
      args.epilogue, args.partial_sums, args.workers, TapOrder<C>::kCount * args.vectors, [&](u32 item) {
        const TapOrder<C> at(item / args.vectors);
        const GradientVector<C> own(args, item % args.vectors);
        const u32 tap = (own.depth_tap * C::kTapsP + at.r) * C::kTapsQ + at.s;
        return Corner{0, own.output + at.output, (tap * args.chunks.value + own.chunk) * C::kChunk + at.input};
      });
}

}  // namespace warptune::gpu
