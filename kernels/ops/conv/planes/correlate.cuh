// A depthwise correlation of channels-first tensors. Each thread computes one tile.
#pragma once

#include "kernels/ops/conv/planes/tile.cuh"

namespace warptune::gpu {

template <class C, class EpilogueOp>
void planes_conv(const PlanesArguments& args) {
  using Output = typename EpilogueOp::Output;
  constexpr int kPixels = C::kTileP * C::kTileQ, kTaps = C::kTapsP * C::kTapsQ;
  const u32 index = blockIdx.x * kPlanesThreads + threadIdx.x;
  const PlaneTile<C> tile(args, index);
  const WindowView& filter = args.other;
  const u32 group = args.outputs.divide(tile.channel);
  const auto* own_filter = static_cast<const typename C::Element*>(filter.data) + group * filter.batch_stride +
                           (tile.channel - group * args.outputs.value) * filter.outer_steps[3];
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (index >= args.tile_count) return;

  const ChannelEpilogue<EpilogueOp, 1> epilogue(args.epilogue, tile.channel);
  f32 weights[kTaps], sums[kPixels] = {};
#pragma unroll
  for (int tap = 0; tap < kTaps; ++tap)
    weights[tap] = widen(own_filter[filter_position<C>(tap).dot(filter.inner_steps)]);
  tile.for_inputs(args, [&](int p, int q, int tap, f32 input) {
    sums[p * C::kTileQ + q] = fmaf(input, weights[tap], sums[p * C::kTileQ + q]);
  });

  // All the epilogue's loads come before the first store, which they could not pass.
  const u32 first_pixel = (tile.corner.of[3] * args.height + tile.corner.of[1]) * args.width + tile.corner.of[0];
  Output values[kPixels];
#pragma unroll
  for (int n = 0; n < kPixels; ++n) {
    const int p = n / C::kTileQ, q = n % C::kTileQ;
    const u32 pixel = tile.has(args, p, q) ? first_pixel + p * args.width + q * C::kColumnStep : 0;
    const auto value = epilogue.value({0, pixel, tile.channel}, 0, sums[n]);
    values[n] = narrow<Output>(value, value)[0];
  }
  const View& output = args.epilogue.output.flat;
  Output* to =
      static_cast<Output*>(output.data) + tile.channel * output.column_stride + tile.corner.dot(args.output_steps);
#pragma unroll
  for (int n = 0; n < kPixels; ++n) {
    const int p = n / C::kTileQ, q = n % C::kTileQ;
    if (tile.has(args, p, q)) to[p * args.output_steps[1] + q * C::kColumnStep * C::kOutputStep] = values[n];
  }
}

}  // namespace warptune::gpu
