// A correlation by plain multiply-adds, for groups too small to fill the tensor cores.
#pragma once

#include "kernels/ops/conv/direct/tile.cuh"

namespace warptune::gpu {

/// The weights of one chunk are padded to a multiple of 16 bytes.
template <class C>
constexpr u32 kChunkWeights = (TapOrder<C>::kCount + 3) / 4 * 4;

/// Copies the weights of the block's vectors into shared memory, as f32 and in the order of their use.
template <class C>
void stage_weights(const DirectArguments& args, u32 first_vector) {
  const WindowView& filter = args.other;
  const u32 count = min(args.block_vectors.value, args.vectors - first_vector) * args.vector_weights.value;
#pragma unroll 8
  for (u32 item = threadIdx.x; item < count; item += kDirectThreads) {
    const u32 vector = args.vector_weights.divide(item), index = item - vector * args.vector_weights.value;
    const TapOrder<C> at(min(index % kChunkWeights<C>, TapOrder<C>::kCount - 1));
    const u32 depth_tap = args.chunks.divide(index / kChunkWeights<C>),
              chunk = index / kChunkWeights<C> - depth_tap * args.chunks.value;
    const u32 output = (first_vector + vector) * C::kVector + at.output, group = args.outputs.divide(output);
    const i64 offset = group * filter.batch_stride + (output - group * args.outputs.value) * filter.outer_steps[3] +
                       Digits{{chunk * C::kChunk + at.input, at.s, at.r, depth_tap}}.dot(filter.inner_steps);
    shared_at<f32>(shared_base() + 4 * (vector * args.vector_pitch + index)) =
        widen(static_cast<const typename C::Element*>(filter.data)[offset]);
  }
}

template <class C, class EpilogueOp>
void direct_conv(const DirectArguments& args) {
  const DirectThread thread(args);
  wait_for_previous_kernel();
  let_next_kernel_start();
  stage_weights<C>(args, thread.first_vector);
  __syncthreads();
  if (!thread.has_work) return;

  const u32 output = thread.vector * C::kVector;
#pragma unroll 1
  for (u32 tile = thread.worker; tile < args.tile_count; tile += args.workers) {
    const Digits corner = tile_corner<C>(args.tiles, tile);
    f32 accumulators[C::kTileP][C::kTileQ][C::kVector] = {};
    u32 weights = shared_base() + 4 * thread.vector_in_block * args.vector_pitch;
#pragma unroll 1
    for (u32 pass = 0; pass < args.depth_taps * args.chunks.value; ++pass, weights += 4 * kChunkWeights<C>) {
      const u32 depth_tap = args.chunks.divide(pass);
      const auto* channels = first_input<C>(args, output, pass - depth_tap * args.chunks.value);
      for_tile_inputs<C>(args, channels, corner, depth_tap, [&](int p, int q, int r, int s, const auto& inputs) {
#pragma unroll
        for (int n = 0; n < TapOrder<C>::kPerTap; ++n) {
          const int index = TapOrder<C>::of(r, s, n);
          const Chunk<f32> loaded = shared_at<Chunk<f32>>(weights, index / 4 * 16);
          f32& accumulator = accumulators[p][q][n % C::kVector];
          accumulator = fmaf(inputs[C::kDepthwise ? n : n / C::kVector], loaded.values[index % 4], accumulator);
        }
      });
    }

    const u32 first_pixel = output_pixel_index(args, corner);
#pragma unroll
    for (int n = 0; n < C::kTileP * C::kTileQ; ++n) {
      const int p = n / C::kTileQ, q = n % C::kTileQ;
      if (corner.of[1] + p < args.height && corner.of[0] + q < args.width) {
        store_pixel<EpilogueOp, C::kStoresVectors>(args.epilogue, {0, first_pixel + p * args.width + q, output},
                                                   accumulators[p][q]);
      }
    }
  }
}

}  // namespace warptune::gpu
