// What the direct kernels share: the assignment of work to threads, and the loop over one tile's input.
//
// A thread takes kVector output channels and kChunk input channels of their group at a time. In a depthwise layer each
// of its outputs has its own input channel instead.
#pragma once

#include "kernels/ops/conv/direct/arguments.h"
#include "kernels/ops/conv/pixel.cuh"

namespace warptune::gpu {

template <int kCount, class T>
Channels<T, kCount> load_channels(const T* from, bool valid) {
  return valid ? *reinterpret_cast<const Channels<T, kCount>*>(from) : Channels<T, kCount>{};
}

/// The work of one thread. `first_vector` is its block's first, and `vector` is `first_vector + vector_in_block`.
struct DirectThread {
  u32 first_vector, vector_in_block, vector, worker;
  bool has_work;

  explicit DirectThread(const DirectArguments& args) {
    const u32 block = args.vector_blocks.divide(blockIdx.x), worker_in_block = args.block_vectors.divide(threadIdx.x);
    first_vector = (blockIdx.x - block * args.vector_blocks.value) * args.block_vectors.value;
    vector_in_block = threadIdx.x - worker_in_block * args.block_vectors.value;
    vector = first_vector + vector_in_block;
    worker = block * args.block_workers + worker_in_block;
    has_work = worker_in_block < args.block_workers && vector < args.vectors;
  }
};

/// Loads each input pixel of a tile once, and calls use(p, q, r, s, channels) for each output pixel and tap that sees
/// it. `channels` points at this thread's first input channel in the view's first pixel.
template <class C, class Use>
void for_tile_inputs(const DirectArguments& args, const typename C::Element* channels, const Digits& corner,
                     u32 depth_tap, Use use) {
  constexpr int kHeight = input_height<C>(C::kTileP), kWidth = input_width<C>(C::kTileQ);
  constexpr int kInputs = C::kDepthwise ? C::kVector : C::kChunk;
  const WindowView& view = args.input;
  const Digits tap{{0, 0, 0, depth_tap}};
  if (!view.holds(2, corner, tap)) return;
  const auto* from = channels + corner.dot(view.outer_steps) + tap.dot(view.inner_steps);
  const u32 top = view.bounds[1].lower + corner.of[1] * C::kStrideP,
            left = view.bounds[0].lower + corner.of[0] * C::kStrideQ;

#pragma unroll
  for (int y = 0; y < kHeight; ++y, from += args.row_stride) {
    const u32 width = top + y < view.bounds[1].size ? view.bounds[0].size : 0;
    Channels<typename C::Element, kInputs> row[kWidth];
#pragma unroll
    for (int x = 0; x < kWidth; ++x) row[x] = load_channels<kInputs>(from + x * C::kPixelStride, left + x < width);
#pragma unroll
    for (int r = 0; r < C::kTapsP; ++r) {
      const int from_top = y - r * C::kDilationP;
      if (from_top < 0 || from_top % C::kStrideP != 0 || from_top / C::kStrideP >= C::kTileP) continue;
#pragma unroll
      for (int n = 0; n < C::kTapsQ * C::kTileQ; ++n) {
        const int s = n / C::kTileQ, q = n % C::kTileQ;
        use(from_top / C::kStrideP, q, r, s, row[q * C::kStrideQ + s * C::kDilationQ]);
      }
    }
  }
}

/// The first input channel of a chunk, in the group that `output` belongs to.
template <class C>
const typename C::Element* first_input(const DirectArguments& args, u32 output, u32 chunk) {
  return static_cast<const typename C::Element*>(args.input.data) +
         args.outputs.divide(output) * args.input.batch_stride + chunk * C::kChunk * args.input.inner_steps[0];
}

/// The layout of a thread's weights, or of their gradient's accumulators, for one chunk: [r][s][input][output].
template <class C>
struct TapOrder {
  static constexpr int kPerTap = C::kChunk * C::kVector;
  static constexpr int kCount = C::kTapsP * C::kTapsQ * kPerTap;

  static int of(int r, int s, int n) { return (r * C::kTapsQ + s) * kPerTap + n; }

  explicit TapOrder(u32 index)
      : output(index % C::kVector),
        input(index / C::kVector % C::kChunk),
        s(index / kPerTap % C::kTapsQ),
        r(index / kPerTap / C::kTapsQ) {}

  u32 output, input, s, r;
};

}  // namespace warptune::gpu
