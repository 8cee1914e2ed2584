// The Hopper main loop with packed weights. They are the left operand, since wgmma takes only that from registers.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/packed/hopper/loader.cuh"
#include "kernels/ops/packed/panel.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

struct SharedMemory {
  u32 base;

  template <class V>
  V read(u32 offset) const {
    return shared_at<V>(base + offset);
  }
};

/// `Config` has the HopperConfig, the PanelFormat `kFormat`, the activations' type `Element`, and `kUsesWgmma`.
template <class Config, HopperConfig C = Config::kHopper, PanelFormat F = Config::kFormat>
class PackedAccumulator {
 public:
  static constexpr int kBlocks = C.consumer_rows() / 64, kAllBlocks = C.products * kBlocks;
  static constexpr int kPerBlock = C.tile_n / 2;

  f32 values[kAllBlocks * kPerBlock];

  PackedAccumulator(const TrimmedArguments& args, u32 first_row)
      : args_(args), own_strip_((first_row / 16 + warp_index() % 4) * kStripBytes<C, F>) {}

  template <class Issued>
  void multiply(Pipeline& pipeline, u32 steps, Issued issued) {
    if constexpr (Config::kUsesWgmma) {
      multiply_by_warpgroup(pipeline, steps, issued);
    } else {
      multiply_by_warp(pipeline, steps, issued);
    }
  }

 private:
  using Element = typename Config::Element;
  static constexpr int kPanels = C.tile_k / 128;

  Panel<F> panel_of(const Stage& stage, int block, int number) const {
    Panel<F> panel;
    const u32 tile = stage.address + (block < kBlocks ? 0 : args_.third.offset);
    panel.load(SharedMemory{tile + own_strip_ + (block % kBlocks * 4 * kStripBytes<C, F> + number * F.bytes)});
    return panel;
  }

  /// Half a panel is unpacked while the tensor cores multiply the half before.
  template <class Issued>
  void multiply_by_warpgroup(Pipeline& pipeline, u32 steps, Issued issued) {
    u32 fragments[2][4][4];
    Stage previous;
    // The first wgmma overwrites the sums, but CUDA 12 serializes them all unless the sums have a value before it.
#pragma unroll
    for (f32& value : values) value = 0;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const Stage stage = pipeline.wait_full();
      const RightTile<C> activations(args_.right, stage.address, 0);
#pragma unroll
      for (int run = 0; run < kPanels * kAllBlocks; ++run) {
        const int block = run % kAllBlocks, number = run / kAllBlocks;
        const Panel<F> panel = panel_of(stage, block, number);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
#pragma unroll
          for (int n = 0; n < 4; ++n) panel.template unpack<Element>(fragments[half][n], 4 * half + n);
#pragma unroll
          for (auto& fragment : fragments[half]) pin(fragment);
          wgmma_fence();
#pragma unroll
          for (int n = 0; n < 4; ++n) {
            const int slice = 8 * number + 4 * half + n;
            Config::wgmma(values + block * kPerBlock, fragments[half][n], activations.slice(0, slice),
                          step > 0 || slice > 0);
          }
          wgmma_commit();
          wgmma_wait<1>();
          if (run == 0 && half == 0 && step > 0) pipeline.release(previous);
        }
      }
      issued(step);
      previous = stage;
    }
    wgmma_wait<0>();
    pin(values);
    pipeline.release(previous);
  }

  /// With few tokens, mma.sync keeps up with the unpacking, and no warp waits for another.
  template <class Issued>
  void multiply_by_warp(Pipeline& pipeline, u32 steps, Issued issued) {
    const u32 token = lane_index() % 8, own_row = token * kSlabRowBytes + (lane_index() / 8 ^ token) * 16;
#pragma unroll
    for (f32& value : values) value = 0;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const Stage stage = pipeline.wait_full();
#pragma unroll
      for (int number = 0; number < kPanels; ++number) {
        Panel<F> panels[kAllBlocks];
#pragma unroll
        for (int block = 0; block < kAllBlocks; ++block) panels[block] = panel_of(stage, block, number);
#pragma unroll
        for (int quarter = 0; quarter < 4; ++quarter) {
          const u32 slab = stage.address + args_.right.offset + (2 * number + quarter / 2) * C.tile_n * kSlabRowBytes;
          u32 activations[C.tile_n / 8][4];
#pragma unroll
          for (int group = 0; group < C.tile_n / 8; ++group)
            load_matrices<false>(activations[group], slab + (own_row ^ quarter % 2 * 64) + 8 * group * kSlabRowBytes);
#pragma unroll
          for (int n = 0; n < 2 * kAllBlocks; ++n) {
            const int block = n % kAllBlocks, slice = n / kAllBlocks;
            u32 fragment[4];
            panels[block].template unpack<Element>(fragment, 2 * quarter + slice);
#pragma unroll
            for (int group = 0; group < C.tile_n / 8; ++group) {
              mma<Element>(values + block * kPerBlock + 4 * group, fragment, activations[group][2 * slice],
                           activations[group][2 * slice + 1]);
            }
          }
        }
      }
      issued(step);
      fence_for_tma();  // Without it, TMA could refill the stage while a load from it is still under way.
      __syncwarp();
      pipeline.release(stage);
    }
  }

  const TrimmedArguments& args_;
  u32 own_strip_;  ///< Where this warp's first strip lies in a tile.
};

template <class Config, class EpilogueOp>
void hopper_packed(const TrimmedArguments& args) {
  run_hopper<Config, EpilogueOp, PackedLoader<Config::kHopper, Config::kFormat>,
             MaskedScheduler<Config::kHopper, EpilogueOp>, PackedAccumulator<Config>>(args);
}

}  // namespace warptune::gpu
