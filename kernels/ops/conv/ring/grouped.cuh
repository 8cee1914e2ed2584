// A correlation of groups of 8, 16 or 32 channels. A warp takes 16 outputs of a strip of up to 16 columns, and goes
// down its rows, so that each read of shared memory serves every row of the filter.
#pragma once

#include "kernels/ops/conv/ring/ring.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

template <class C>
class GroupedWarp {
  using Ring = TileRing<C>;

 public:
  GroupedWarp(const RingArguments& args, u32 first_output) {
    const WindowView& filter = args.filter;
#pragma unroll
    for (int eight = 0; eight < 2; ++eight) {
      const u32 output = min(first_output + 8 * eight + lane_index() / 4, args.epilogue.columns - 1);
      const u16* from = static_cast<const u16*>(filter.data) + output / C::kGroupChannels * filter.batch_stride +
                        output % C::kGroupChannels * filter.outer_steps[3] +
                        lane_index() % 4 * 2 * filter.inner_steps[0];
#pragma unroll
      for (u32 n = 0; n < kTaps * kRuns; ++n) {
        const u32 tap = n / kRuns;
        const u16* pair = from + Digits{{n % kRuns * 8, tap % C::kTapsQ, tap / C::kTapsQ}}.dot(filter.inner_steps);
        weights_[eight][tap][n % kRuns] =
            C::kFilterHasRuns ? *reinterpret_cast<const u32*>(pair) : pair[0] | u32{pair[filter.inner_steps[0]]} << 16;
      }
    }
  }

  /// `input` is this lane's row for ldmatrix. Calls done(p, sums) for each row as soon as it is whole.
  template <class Done>
  void correlate(u32 input, Done done) const {
    f32 sums[C::kPieceP][2][4] = {};
#pragma unroll
    for (int y = 0; y < kPieceHeight<C>; ++y) {
#pragma unroll
      for (int n = 0; n < C::kTapsQ * kLoads; ++n) {
        const int s = n / kLoads, load = n % kLoads;
        u32 inputs[4];
        load_matrices<false>(inputs, input + (y * Ring::kWidth + s * C::kDilationQ) * Ring::kPitch + 32 * load);
#pragma unroll
        for (int r = 0; r < C::kTapsP; ++r) {
          if (output_row<C>(y, r) >= 0) multiply(sums[output_row<C>(y, r)], inputs, r * C::kTapsQ + s, load);
        }
      }
      if (const int p = output_row<C>(y, C::kTapsP - 1); p >= 0) done(p, sums[p]);
    }
  }

 private:
  static constexpr int kTaps = C::kTapsP * C::kTapsQ;
  static constexpr int kRuns = C::kGroupChannels / 8;  ///< Of 8 inputs, in a tap.
  static constexpr int kLoads = (kRuns + 1) / 2;       ///< Of 16 channels.

  void multiply(f32 (&sums)[2][4], const u32 (&inputs)[4], int tap, int load) const {
#pragma unroll
    for (int eight = 0; eight < 2; ++eight) {
      const u32* weights = weights_[eight][tap] + 2 * load;
      if constexpr (kRuns == 1) {
        mma_half_depth<typename C::Element>(sums[eight], inputs[2 * eight], inputs[2 * eight + 1], weights[0]);
      } else {
        mma<typename C::Element>(sums[eight], inputs, weights[0], weights[1]);
      }
    }
  }

  u32 weights_[2][kTaps][kRuns];
};

template <class C, class Formula>
void hopper_grouped(const RingArguments& args) {
  using Ring = TileRing<C>;
  constexpr u32 kAcross = C::kTileQ / C::kPieceQ;
  const Ring ring(args);
  const u32 lane = lane_index(), warp = warp_index(), own_channel = warp % (C::kSlab / 16) * 16,
            piece = warp / (C::kSlab / 16);
  const u32 top = piece / kAcross * C::kPieceP, left = piece % kAcross * C::kPieceQ;
  const u32 own_input =
      (top * C::kStrideP * Ring::kWidth + (left + min(lane % 16, C::kPieceQ - 1)) * C::kStrideQ) * Ring::kPitch +
      2 * (own_channel - own_channel % max(C::kGroupChannels, 16)) + lane / 16 * 16;
  // Neighbouring lanes trade sums, so that each stores four channels and a warp whole sectors.
  const bool is_odd = lane % 2 == 1;
  const u32 output = ring.first_output() + own_channel + lane % 2 * 8 + (lane & 2) * 2;
  const ChannelEpilogue<Formula, 4> epilogue(args.epilogue, output);
  const GroupedWarp<C> own(args, ring.first_output() + own_channel);

  ring.for_each([&](u32 input, const OutputTile& tile) {
    if (!tile.has(top, left)) return;
    own.correlate(input + own_input, [&](int p, const f32(&sums)[2][4]) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        f32 four[4];
#pragma unroll
        for (int e = 0; e < 2; ++e) {
          const f32 first = sums[0][2 * half + e], second = sums[1][2 * half + e];
          const f32 traded = __shfl_xor_sync(~0U, is_odd ? first : second, 1);
          four[e] = is_odd ? traded : first;
          four[2 + e] = is_odd ? second : traded;
        }
        const u32 q = 8 * half + lane / 4;
        if (q < C::kPieceQ && tile.has(top + p, left + q) && output < args.epilogue.columns)
          store_pixel<Formula, C::kStoresVectors>(epilogue, tile.at(top + p, left + q, output), four);
      }
    });
  });
}

}  // namespace warptune::gpu
