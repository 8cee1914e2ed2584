// The layouts of a wgmma that multiplies 64 pixels by the weights of 64 outputs, which the block itself has copied into
// shared memory.
#pragma once

#include "kernels/ops/conv/fragment.cuh"
#include "kernels/ops/conv/pixel.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace warptune::gpu {

/// The weights lie in panels of 64 outputs by 64 elements of K, with the 128-byte swizzle. The outputs are permuted, so
/// that a lane's accumulators for one pixel are two vectors of 8 adjacent outputs.
struct WeightLayout {
  static constexpr u32 kPanelBytes = 64 * 128;

  /// Where one of an output's 128 bytes lies in a panel.
  static u32 offset_in_panel(u32 output, u32 byte) {
    const u32 row = output / 32 * 32 + output % 8 / 2 * 8 + output / 8 % 4 * 2 + output % 2;
    return row * 128 + (byte ^ row % 8 * 16);
  }

  /// Where the right operand of a K step starts. A panel holds four steps.
  static constexpr u32 step_offset(int step) { return step / 4 * kPanelBytes + step % 4 * 32; }

  /// The first output of this lane's first vector. Its second vector starts 32 outputs later.
  static u32 lane_output(u32 lane = lane_index()) { return LaneFragment::quad_lane(lane) * 8; }
};

/// Calls store(first output, 8 values) for this lane's two vectors of its upper or lower pixel.
template <class Store>
void for_output_vectors(const f32 (&accumulators)[32], int half, Store store) {
#pragma unroll
  for (int vector = 0; vector < 2; ++vector) {
    f32 values[8];
#pragma unroll
    for (int n = 0; n < 8; ++n) values[n] = accumulators[16 * vector + n / 2 * 4 + LaneFragment::index(half, n % 2)];
    store(32 * vector + WeightLayout::lane_output(), values);
  }
}

/// Runs the epilogue on those vectors and stores them, for the 64 outputs from `first_output` on. The constructor reads
/// global memory.
template <class C, class EpilogueOp>
class WgmmaPixelWriter {
 public:
  WgmmaPixelWriter(const EpilogueArguments& args, u32 first_output)
      : first_output_(first_output),
        epilogues_{{args, first_output + WeightLayout::lane_output()},
                   {args, first_output + 32 + WeightLayout::lane_output()}} {}

  /// `pixel` is the index of this lane's upper or lower pixel, which must be inside the output.
  void store(u32 pixel, const f32 (&accumulators)[32], int half) const {
    int vector = 0;
    for_output_vectors(accumulators, half, [&](u32 output, const f32(&values)[8]) {
      if (first_output_ + output < epilogues_[vector].args().columns)
        store_pixel<EpilogueOp, C::kStoresVectors>(epilogues_[vector], {0, pixel, first_output_ + output}, values);
      ++vector;
    });
  }

 private:
  u32 first_output_;
  ChannelEpilogue<EpilogueOp, 8> epilogues_[2];
};

}  // namespace warptune::gpu
