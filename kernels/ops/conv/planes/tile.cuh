// What the depthwise kernels for channels-first tensors share. A thread takes kTileP by kTileQ pixels of one plane, and
// neighbouring threads take neighbouring columns. The halo comes from the L1 cache.
#pragma once

#include "kernels/ops/conv/pixel.cuh"
#include "kernels/ops/conv/planes/arguments.h"

namespace warptune::gpu {

/// A thread's columns lie kColumnStep apart: 1, so that they share inputs, or 32, so that a warp's are contiguous.
template <class C>
struct PlaneTile {
  Digits corner;  ///< The column, row, depth and image of its first pixel.
  u32 channel;

  PlaneTile(const PlanesArguments& args, u32 tile) {
    const Digits at = args.tiles.split(tile);
    const u32 column = at.of[0] / C::kColumnStep * C::kColumnStep * C::kTileQ + at.of[0] % C::kColumnStep;
    corner = {{column, at.of[1] * C::kTileP, 0, at.of[3]}};
    channel = at.of[2];
  }

  bool has(const PlanesArguments& args, int p, int q) const {
    return corner.of[1] + p < args.height && corner.of[0] + q * C::kColumnStep < args.width;
  }

  /// Loads the tile's input, and calls use(p, q, tap, value) for each of its pixels and each tap.
  template <class Use>
  void for_inputs(const PlanesArguments& args, Use use) const {
    constexpr bool kShares = C::kColumnStep == 1;
    constexpr int kLoads = kShares ? input_width<C>(C::kTileQ) : C::kTileQ * C::kTapsQ;
    const auto column_of = [](int q, int s) { return q * C::kColumnStep * C::kStrideQ + s * C::kDilationQ; };
    const WindowView& view = args.input;
    const auto* from = static_cast<const typename C::Element*>(view.data) +
                       args.outputs.divide(channel) * view.batch_stride + corner.dot(view.outer_steps);
    const u32 top = view.bounds[1].lower + corner.of[1] * C::kStrideP,
              left = view.bounds[0].lower + corner.of[0] * C::kStrideQ;
#pragma unroll
    for (int y = 0; y < input_height<C>(C::kTileP); ++y, from += args.row_stride) {
      const u32 width = top + y < view.bounds[1].size ? view.bounds[0].size : 0;
      f32 row[kLoads];
#pragma unroll
      for (int n = 0; n < kLoads; ++n) {
        const int x = kShares ? n : column_of(n / C::kTapsQ, n % C::kTapsQ);
        row[n] = widen(left + x < width ? from[x] : typename C::Element{});
      }
#pragma unroll
      for (int r = 0; r < C::kTapsP; ++r) {
        const int from_top = y - r * C::kDilationP;
        if (from_top < 0 || from_top % C::kStrideP != 0 || from_top / C::kStrideP >= C::kTileP) continue;
#pragma unroll
        for (int n = 0; n < C::kTileQ * C::kTapsQ; ++n) {
          const int q = n / C::kTapsQ, s = n % C::kTapsQ;
          use(from_top / C::kStrideP, q, r * C::kTapsQ + s, row[kShares ? column_of(q, s) : n]);
        }
      }
    }
  }
};

}  // namespace warptune::gpu
