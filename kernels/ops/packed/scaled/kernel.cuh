// The Hopper main loop for e4m3 weights and activations, with scales for every 128 inputs. wgmma reads both operands
// from shared memory. Each panel's sums are scaled, and added to the f32 accumulators.
//
// A thread has two rows of a block and many columns. So with many tokens, those are best the left operand.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/packed/panel.cuh"
#include "kernels/ops/packed/scaled/loader.cuh"

namespace warptune::gpu {

/// `Config` has the HopperConfig, the PanelFormat `kFormat`, and `kSwaps`.
template <class Config, HopperConfig C = Config::kHopper, PanelFormat F = Config::kFormat>
class ScaledAccumulator {
 public:
  static constexpr int kBlocks = C.consumer_rows() / 64, kAllBlocks = C.products * kBlocks;
  static constexpr int kPerBlock = C.tile_n / 2;

  f32 values[kAllBlocks * kPerBlock];

  ScaledAccumulator(const ScaledArguments& args, u32 first_row)
      : args_(args), first_row_(first_row), own_row_(first_row + warp_index() % 4 * 16) {}

  template <class Issued>
  void multiply(Pipeline& pipeline, u32 steps, Issued issued) {
#pragma unroll
    for (f32& value : values) value = 0;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const Stage stage = pipeline.wait_full();
      f32 of_rows[kAllBlocks][2], of_columns[kPerBlock / 2];
#pragma unroll
      for (int run = 0; run < kPanels * kAllBlocks; ++run) {
        const int block = run % kAllBlocks, panel = run / kAllBlocks;
        const bool is_last = run == kPanels * kAllBlocks - 1;
        // Loads that follow the wgmma would be moved between them, where the wait for a load holds up the rest.
        if (block == 0) load_row_scales(of_rows, stage, panel);
        if (block % (kSwaps ? kAllBlocks : kBlocks) == 0) load_column_scales(of_columns, stage, block / kBlocks, panel);

        f32 partial[kPerBlock];
        start(partial, stage, block, panel);
        if (is_last) issued(step);
        // Without the fence, TMA could refill the stage while a load from it is still under way.
        if (is_last) fence_for_tma();
        wgmma_wait<0>();
        pin(partial);
        if (is_last) pipeline.release(stage);
#pragma unroll
        for (int n = 0; n < kPerBlock; ++n)
          values[block * kPerBlock + n] += partial[n] * (of_rows[block][n / 2 % 2] * of_columns[n / 4 * 2 + n % 2]);
        pin(values);
      }
    }
  }

 private:
  static constexpr bool kSwaps = Config::kSwaps;
  static constexpr int kPanels = C.tile_k / 128;
  static constexpr u32 kScalesBytes = F.bytes - F.scales_offset;  ///< Those of a panel.

  /// The codes have rows of 64 bytes, and so the 64-byte swizzle. Two blocks of 8 such rows hold 128 inputs.
  static u64 weights_slice(const TmaOperandArguments& operand, const Stage& stage, u32 first_row, int slice) {
    constexpr u64 kTo64ByteSwizzle = u64{3} << 62;
    const MatrixDescriptor tile(stage.address + operand.offset + first_row * kSlabRowBytes, 16);
    return tile.at(slice / 4 * operand.slab_bytes + slice % 4 / 2 * 512 + slice % 2 * 32) ^ kTo64ByteSwizzle;
  }

  void start(f32* partial, const Stage& stage, int block, int panel) const {
    const TmaOperandArguments& weights = block >= kBlocks ? args_.third : kSwaps ? args_.left : args_.right;
    wgmma_fence();
#pragma unroll
    for (int slice = 4 * panel; slice < 4 * panel + 4; ++slice) {
      if constexpr (kSwaps) {
        Config::wgmma(partial, weights_slice(weights, stage, first_row_ + block % kBlocks * 64, slice),
                      RightTile<C>(args_.right, stage.address, 0).slice(0, slice), slice % 4 > 0);
      } else {
        Config::wgmma(partial, LeftTile<C>(args_.left, stage.address, first_row_).slice(block % kBlocks, slice),
                      weights_slice(weights, stage, 0, slice), slice % 4 > 0);
      }
    }
    wgmma_commit();
  }

  f32 token_scale(const Stage& stage, int panel, u32 own, int offset) const {
    return shared_at<f32>(stage.address + args_.token_scales_offset + 4 * own,
                          4 * (panel * (kSwaps ? C.tile_n : C.tile_m) + offset));
  }

  /// That of output `row` + 8 * `half` of a strip.
  f32 weight_scale(const Stage& stage, int product, int panel, u32 strip, u32 row, int half) const {
    using Scale = ScaleOf<F>;
    const u32 number = F.shares_scales ? 0 : 2 * row + half;
    return scale_value(shared_at<Scale>(stage.address + args_.weight_scales_offsets[product] +
                                        (strip * kPanels + panel) * kScalesBytes + number * sizeof(Scale)));
  }

  f32 row_scale(const Stage& stage, int block, int panel, int half) const {
    const u32 row = lane_index() / 4;
    return kSwaps ? weight_scale(stage, block / kBlocks, panel, own_row_ / 16 + block % kBlocks * 4, row, half)
                  : token_scale(stage, panel, own_row_ + row, block % kBlocks * 64 + 8 * half);
  }

  void load_row_scales(f32 (&scales)[kAllBlocks][2], const Stage& stage, int panel) const {
#pragma unroll
    for (int n = 0; n < 2 * kAllBlocks; ++n) scales[n / 2][n % 2] = row_scale(stage, n / 2, panel, n % 2);
  }

  /// A thread has two of every eight columns.
  void load_column_scales(f32 (&scales)[kPerBlock / 2], const Stage& stage, int product, int panel) const {
    const u32 own = lane_index() % 4 * 2;
#pragma unroll
    for (int n = 0; n < kPerBlock / 2; ++n) {
      scales[n] = kSwaps ? token_scale(stage, panel, own, n / 2 * 8 + n % 2)
                         : weight_scale(stage, product, panel, n / 4, own + n % 2, n / 2 % 2);
    }
  }

  const ScaledArguments& args_;
  u32 first_row_;
  u32 own_row_;  ///< This warp's first.
};

template <class Config, class EpilogueOp>
void hopper_scaled(const ScaledArguments& args) {
  run_hopper<Config, EpilogueOp, ScaledLoader<Config::kHopper, Config::kSwaps>,
             MaskedScheduler<Config::kHopper, EpilogueOp>, ScaledAccumulator<Config>>(args);
}

}  // namespace warptune::gpu
