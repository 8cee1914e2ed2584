// For kernels whose threads hold a few channels of single pixels, in tiles of kTileP by kTileQ.
#pragma once

#include "kernels/ops/conv/channel_operands.cuh"

namespace warptune::gpu {

/// Neighbouring channels, moved as one and computed with as f32.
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

/// The first pixel of a tile.
template <class C>
Digits tile_corner(const Nest& tiles, u32 tile) {
  Digits corner = tiles.split(tile);
  corner.of[0] *= C::kTileQ;
  corner.of[1] *= C::kTileP;
  return corner;
}

/// Runs the epilogue on neighbouring channels, and stores them: as one if kAligned.
template <class Formula, bool kAligned, int kCount, int kHeld>
void store_pixel(const ChannelEpilogue<Formula, kCount, kHeld>& epilogue, Corner place, const f32 (&sums)[kCount]) {
  using Output = typename Formula::Output;
  const EpilogueArguments& args = epilogue.args();
  const auto value = [&](int v) { return epilogue.value(place.moved(0, v), v, sums[v]); };
  const OutputRow<Formula> to(args, args.output, place);
  if (Formula::kOutputRows == Along::kScattered && !to.has(0)) return;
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

/// The same for a thread that holds no operands.
template <class Formula, bool kAligned, int kCount>
void store_pixel(const EpilogueArguments& args, Corner place, const f32 (&sums)[kCount]) {
  store_pixel<Formula, kAligned>(ChannelEpilogue<Formula, kCount, 0>(args, 0), place, sums);
}

/// The same for the first `count`, at least one, of a run of pixels. The usual case takes no branch.
template <class Formula, bool kAligned, int kPixels, int kCount>
void store_pixels(const ChannelEpilogue<Formula, kCount>& epilogue, Corner first, u32 count,
                  const f32 (&sums)[kPixels][kCount]) {
  using Output = typename Formula::Output;
  const EpilogueArguments& args = epilogue.args();
  if constexpr (kAligned && Formula::kOutputRows == Along::kStrided) {
    Channels<Output, kCount> values[kPixels];
#pragma unroll
    for (u32 n = 0; n < kPixels * kCount; n += 2) {
      const u32 q = n / kCount, v = n % kCount;
      const auto value = [&](u32 e) {
        return epilogue.value(first.moved(min(q, count - 1), v + e), v + e, sums[q][v + e]);
      };
      values[q].pairs[v / 2] = narrow<Output>(value(0), value(1));
    }
    Output* to = OutputRow<Formula>(args, args.output, first).at(0);
#pragma unroll
    for (u32 q = 0; q < kPixels; ++q, to += args.output.flat.row_stride) {
      if (q < count) *reinterpret_cast<Channels<Output, kCount>*>(to) = values[q];
    }
  } else {
#pragma unroll
    for (u32 q = 0; q < kPixels; ++q) {
      if (q < count) store_pixel<Formula, kAligned>(epilogue, first.moved(q, 0), sums[q]);
    }
  }
}

}  // namespace warptune::gpu
