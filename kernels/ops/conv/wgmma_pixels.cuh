// For warpgroups that multiply 64 pixels by 64 outputs, whose weights they lay out in shared memory themselves.
#pragma once

#include "kernels/ops/conv/pixel.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace warptune::gpu {

/// 64 outputs by 64 terms.
constexpr u32 kWeightSlabBytes = 64 * 128;

/// Where a byte of an output's weights lies in a slab. The rows are so ordered that a lane gets the sums of 8
/// neighbouring outputs, twice.
inline u32 weight_offset(u32 output, u32 byte) {
  const u32 row = output / 32 * 32 + output % 8 / 2 * 8 + output / 8 % 4 * 2 + output % 2;
  return row * 128 + (byte ^ row % 8 * 16);
}

/// Calls store(first output, sums) for this lane's two runs of outputs, of its upper pixel or its lower.
template <class Store>
void for_own_outputs(const f32 (&sums)[32], int half, Store store) {
#pragma unroll
  for (int run = 0; run < 2; ++run) {
    f32 eight[8];
#pragma unroll
    for (int n = 0; n < 8; ++n) eight[n] = sums[16 * run + n / 2 * 4 + 2 * half + n % 2];
    store(32 * run + lane_index() % 4 * 8, eight);
  }
}

/// Stores those runs, for the 64 outputs from `first_output` on. It reads global memory when it is made.
template <class C, class Formula>
class WgmmaPixelWriter {
 public:
  WgmmaPixelWriter(const EpilogueArguments& args, u32 first_output)
      : first_output_(first_output),
        runs_{{args, first_output + lane_index() % 4 * 8}, {args, first_output + 32 + lane_index() % 4 * 8}} {}

  /// `pixel` exists, and is this lane's upper one or its lower.
  void store(u32 pixel, const f32 (&sums)[32], int half) const {
    int run = 0;
    for_own_outputs(sums, half, [&](u32 output, const f32(&eight)[8]) {
      if (first_output_ + output < runs_[run].args().columns)
        store_pixel<Formula, C::kStoresVectors>(runs_[run], {0, pixel, first_output_ + output}, eight);
      ++run;
    });
  }

 private:
  u32 first_output_;
  ChannelEpilogue<Formula, 8> runs_[2];
};

}  // namespace warptune::gpu
