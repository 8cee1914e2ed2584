// A warpgroup's accumulators, and the wgmmas that add a stage's product to them.
#pragma once

#include "kernels/mainloop/sm90/pipeline.cuh"
#include "kernels/mainloop/sm90/shared_tile.cuh"

namespace warptune::gpu {

/// A consumer warpgroup constructs an accumulator for each tile, from (arguments, its first row in the tile).
/// `multiply` reads and releases the pipeline's next `steps` stages, and calls `issued(step)` once a step's last wgmma
/// is under way. The product is then in the array `values`, in wgmma's layout: one block of 64 rows after the other.
template <class A>
concept TileAccumulator = requires(A accumulator, Pipeline pipeline, u32 steps, void (*issued)(u32)) {
  accumulator.multiply(pipeline, steps, issued);
  accumulator.values[0];
};

/// The accumulator for two operands of one size. `Mma::wgmma` is the instruction, as wgmma_function() writes it.
template <HopperConfig C, class Mma>
class WgmmaAccumulator {
 public:
  using Acc = typename Conditional<C.is_integer, i32, f32>::Type;
  static constexpr int kBlocks = C.consumer_rows() / 64;
  static constexpr int kPerBlock = C.tile_n / 2;
  /// The blocks of a gated pair's second product follow those of the first.
  static constexpr int kAllBlocks = C.products * kBlocks;

  Acc values[kAllBlocks * kPerBlock];

  WgmmaAccumulator(const HopperArguments& args, u32 first_row) : args_(args), first_row_(first_row) {}

  template <class Issued>
  void multiply(Pipeline& pipeline, u32 steps, Issued issued) {
    if constexpr (C.promotes) {
      multiply_promoting(pipeline, steps, issued);
    } else if constexpr (!C.left_k_major && C.element_bytes == 4) {
      multiply_transposing(pipeline, steps, issued);
    } else {
      Stage previous;
#pragma unroll 1
      for (u32 step = 0; step < steps; ++step) {
        const Stage stage = pipeline.wait_full();
        start(stage, step > 0);
        issued(step);
        wgmma_wait<1>();  // This step runs on, and the one before is done with its stage.
        if (step > 0) pipeline.release(previous);
        previous = stage;
      }
      wgmma_wait<0>();
      pin(values);
      pipeline.release(previous);
    }
  }

 private:
  void issue(Acc* to, const Stage& stage, int block, int slice, bool accumulate) const {
    const bool is_second = block >= kBlocks;
    const LeftTile<C> left(is_second && C.third_is_left ? args_.third : args_.left, stage.address, first_row_);
    const RightTile<C> right(is_second && !C.third_is_left ? args_.third : args_.right, stage.address, 0);
    Mma::wgmma(to, left.slice(block % kBlocks, slice), right.slice(0, slice), accumulate);
  }

  void start(const Stage& stage, bool accumulate) {
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < LeftTile<C>::kSlices - C.empty_slices; ++slice) {
#pragma unroll
      for (int block = 0; block < kAllBlocks; ++block) {
        issue(values + block * kPerBlock, stage, block, slice, accumulate || slice > 0);
      }
    }
    wgmma_commit();
  }

  /// The tensor cores keep only about 14 bits of a sum of 8-bit floats, so it is added to f32 accumulators after every
  /// 128 terms.
  template <class Issued>
  void multiply_promoting(Pipeline& pipeline, u32 steps, Issued issued) {
    constexpr int kRuns = LeftTile<C>::kSlabs * kAllBlocks;
#pragma unroll
    for (Acc& value : values) value = 0;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const Stage stage = pipeline.wait_full();
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const int block = run % kAllBlocks, first = run / kAllBlocks * 4;
        Acc partial[kPerBlock];
        wgmma_fence();
#pragma unroll
        for (int slice = first; slice < first + 4; ++slice) {
          issue(partial, stage, block, slice, slice > first);
        }
        wgmma_commit();
        if (run == kRuns - 1) issued(step);
        wgmma_wait<0>();
        pin(partial);
        if (run == kRuns - 1) pipeline.release(stage);
#pragma unroll
        for (int i = 0; i < kPerBlock; ++i) values[block * kPerBlock + i] += partial[i];
      }
    }
  }

  /// wgmma cannot transpose 32-bit elements, so the left operand passes through registers.
  template <class Issued>
  void multiply_transposing(Pipeline& pipeline, u32 steps, Issued issued) {
    constexpr int kSlices = LeftTile<C>::kSlices;
    const u32 own_row = first_row_ + warp_index() % 4 * 16;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const Stage stage = pipeline.wait_full();
      u32 left[kSlices * kBlocks][4];
#pragma unroll
      for (int n = 0; n < kSlices * kBlocks; ++n)
        load_transposed<C.tile_k>(left[n], stage.address + n % kBlocks * 2 * C.tile_k * kSlabRowBytes, own_row,
                                  n / kBlocks);
#pragma unroll
      for (auto& terms : left) pin(terms);
      const RightTile<C> right(args_.right, stage.address, 0);
      wgmma_fence();
#pragma unroll
      for (int n = 0; n < kSlices * kBlocks; ++n)
        Mma::wgmma(values + n % kBlocks * kPerBlock, left[n], right.slice(0, n / kBlocks), step > 0 || n >= kBlocks);
      wgmma_commit();
      issued(step);
      wgmma_wait<0>();
      pipeline.release(stage);
    }
    pin(values);
  }

  const HopperArguments& args_;
  u32 first_row_;
};

}  // namespace warptune::gpu
