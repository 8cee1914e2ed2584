// Geometry and stores for kernels that compute tiles of kTileP by kTileQ output pixels, and whose threads each hold a
// few channels of a pixel. p and q index the output's rows and columns, y and x the input's, and r and s the filter's.
#pragma once

#include "kernels/ops/conv/channel_operands.cuh"

namespace warptune::gpu {

/// Adjacent channels that are loaded or stored as one vector, and read as f32.
template <class T, int kCount>
struct alignas(kCount * sizeof(T)) Channels {
  Pair<T> pairs[kCount / 2];

  f32 operator[](int e) const {
    if constexpr (kSame<T, bf16>)
      return __uint_as_float(e % 2 == 0 ? pairs[e / 2].bits << 16 : pairs[e / 2].bits & 0xFFFF0000);
    return widen(pairs[e / 2][e % 2]);
  }
};
template <class T>
struct Channels<T, 1> {
  T value;

  f32 operator[](int) const { return widen(value); }
};

/// The input rows that `rows` consecutive output rows read, including the halo.
template <class C>
constexpr int input_height(int rows) {
  return (rows - 1) * C::kStrideP + (C::kTapsP - 1) * C::kDilationP + 1;
}

template <class C>
constexpr int input_width(int columns) {
  return (columns - 1) * C::kStrideQ + (C::kTapsQ - 1) * C::kDilationQ + 1;
}

/// The inner index of a filter's WindowView, for a tap of a plane and an input channel.
template <class C>
Digits filter_position(u32 tap, u32 channel = 0) {
  return {{channel, tap % C::kTapsQ, tap / C::kTapsQ}};
}

/// A pixel's row in the output, which the epilogue addresses as a matrix of pixels by channels.
template <class Arguments>
u32 output_pixel_index(const Arguments& args, const Digits& pixel) {
  return ((pixel.of[3] * args.depth + pixel.of[2]) * args.height + pixel.of[1]) * args.width + pixel.of[0];
}

/// The coordinates of a tile's first output pixel: column, row, depth and image.
template <class C>
Digits tile_corner(const Nest& tiles, u32 tile) {
  Digits corner = tiles.split(tile);
  corner.of[0] *= C::kTileQ;
  corner.of[1] *= C::kTileP;
  return corner;
}

/// Runs the epilogue on adjacent channels of a pixel and stores them, as one vector if kAligned.
template <class EpilogueOp, bool kAligned, int kCount, int kHeld>
void store_pixel(const ChannelEpilogue<EpilogueOp, kCount, kHeld>& epilogue, Corner place,
                 const f32 (&accumulators)[kCount]) {
  using Output = typename EpilogueOp::Output;
  const EpilogueArguments& args = epilogue.args();
  const auto value = [&](int v) { return epilogue.value(place.moved(0, v), v, accumulators[v]); };
  const OutputRow<EpilogueOp> to(args, args.output, place);
  if (EpilogueOp::kOutputRows == Along::kScattered && !to.has(0)) return;
  if constexpr (kAligned) {
    Channels<Output, kCount> values;
#pragma unroll
    for (int v = 0; v < kCount; v += 2) values.pairs[v / 2] = narrow<Output>(value(v), value(v + 1));
    *reinterpret_cast<Channels<Output, kCount>*>(to.at(0)) = values;
  } else {
#pragma unroll
    for (int v = 0; v < kCount; ++v) {
      const auto single = value(v);
      *to.at(v) = narrow<Output>(single, single)[0];
    }
  }
}

/// This overload keeps none of the epilogue's operands in registers.
template <class EpilogueOp, bool kAligned, int kCount>
void store_pixel(const EpilogueArguments& args, Corner place, const f32 (&accumulators)[kCount]) {
  store_pixel<EpilogueOp, kAligned>(ChannelEpilogue<EpilogueOp, kCount, 0>(args, 0), place, accumulators);
}

/// Stores the first `count` of kPixels consecutive pixels. `count` is at least 1. The usual case has no branch.
template <class EpilogueOp, bool kAligned, int kPixels, int kCount>
void store_pixels(const ChannelEpilogue<EpilogueOp, kCount>& epilogue, Corner first, u32 count,
                  const f32 (&accumulators)[kPixels][kCount]) {
  using Output = typename EpilogueOp::Output;
  const EpilogueArguments& args = epilogue.args();
  if constexpr (kAligned && EpilogueOp::kOutputRows == Along::kStrided) {
    Channels<Output, kCount> values[kPixels];
#pragma unroll
    for (u32 n = 0; n < kPixels * kCount; n += 2) {
      const u32 q = n / kCount, v = n % kCount;
      const auto value = [&](u32 e) {
        return epilogue.value(first.moved(min(q, count - 1), v + e), v + e, accumulators[q][v + e]);
      };
      values[q].pairs[v / 2] = narrow<Output>(value(0), value(1));
    }
    Output* to = OutputRow<EpilogueOp>(args, args.output, first).at(0);
#pragma unroll
    for (u32 q = 0; q < kPixels; ++q, to += args.output.flat.row_stride) {
      if (q < count) *reinterpret_cast<Channels<Output, kCount>*>(to) = values[q];
    }
  } else {
#pragma unroll
    for (u32 q = 0; q < kPixels; ++q) {
      if (q < count) store_pixel<EpilogueOp, kAligned>(epilogue, first.moved(q, 0), accumulators[q]);
    }
  }
}

}  // namespace warptune::gpu
