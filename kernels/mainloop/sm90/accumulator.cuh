// A warpgroup's sums, and the wgmmas that add a stage to them.
#pragma once

#include "kernels/mainloop/sm90/pipeline.cuh"
#include "kernels/mainloop/sm90/shared_tile.cuh"

namespace warptune::gpu {

template <class C>
class Accumulator {
 public:
  using Sum = typename C::Sum;
  static constexpr int kRows = C::kPingPong ? C::kTileM : C::kTileM / C::kConsumers;
  static constexpr int kBlocks = kRows / 64;
  static constexpr int kPerBlock = C::kTileN / 2;

  /// A gated pair has a second product, in which the third operand takes the weights' place.
  static constexpr int kAllBlocks = C::kProducts * kBlocks;

  Sum sums[kAllBlocks * kPerBlock];

  Accumulator(const HopperArguments& args, u32 first_row) : args_(args), first_row_(first_row) {}

  /// Sums the pipeline's next `steps` stages. `issued(step)` is called as each is under way.
  template <class Issued>
  void multiply(Pipeline& pipeline, u32 steps, Issued issued) {
    if constexpr (C::kPromotes) {
      multiply_promoting(pipeline, steps, issued);
    } else if constexpr (!C::kLeftKMajor && C::kElementBytes == 4) {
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
      pin(sums);
      pipeline.release(previous);
    }
  }

 private:
  void issue(Sum* to, const Stage& stage, int block, int slice, bool accumulate) const {
    const bool is_second = block >= kBlocks;
    const LeftTile<C> left(is_second && C::kThirdIsLeft ? args_.third : args_.left, stage.address, first_row_);
    const RightTile<C> right(is_second && !C::kThirdIsLeft ? args_.third : args_.right, stage.address, 0);
    C::wgmma(to, left.slice(block % kBlocks, slice), right.slice(0, slice), accumulate);
  }

  void start(const Stage& stage, bool accumulate) {
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < LeftTile<C>::kSlices - C::kEmptySlices; ++slice) {
#pragma unroll
      for (int block = 0; block < kAllBlocks; ++block) {
        issue(sums + block * kPerBlock, stage, block, slice, accumulate || slice > 0);
      }
    }
    wgmma_commit();
  }

  /// The tensor cores keep only about 14 bits of a sum of 8-bit floats, so every 128 of K it moves to real f32.
  template <class Issued>
  void multiply_promoting(Pipeline& pipeline, u32 steps, Issued issued) {
    constexpr int kRuns = LeftTile<C>::kSlabs * kAllBlocks;
#pragma unroll
    for (Sum& sum : sums) sum = 0;
#pragma unroll 1
    for (u32 step = 0; step < steps; ++step) {
      const Stage stage = pipeline.wait_full();
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const int block = run % kAllBlocks, first = run / kAllBlocks * 4;
        Sum narrow_sums[kPerBlock];
        wgmma_fence();
#pragma unroll
        for (int slice = first; slice < first + 4; ++slice) {
          issue(narrow_sums, stage, block, slice, slice > first);
        }
        wgmma_commit();
        if (run == kRuns - 1) issued(step);
        wgmma_wait<0>();
        pin(narrow_sums);
        if (run == kRuns - 1) pipeline.release(stage);
#pragma unroll
        for (int i = 0; i < kPerBlock; ++i) sums[block * kPerBlock + i] += narrow_sums[i];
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
        load_transposed<C::kTileK>(left[n], stage.address + n % kBlocks * 2 * C::kTileK * kSlabRowBytes, own_row,
                                   n / kBlocks);
#pragma unroll
      for (auto& terms : left) pin(terms);
      const RightTile<C> right(args_.right, stage.address, 0);
      wgmma_fence();
#pragma unroll
      for (int n = 0; n < kSlices * kBlocks; ++n)
        C::wgmma(sums + n % kBlocks * kPerBlock, left[n], right.slice(0, n / kBlocks), step > 0 || n >= kBlocks);
      wgmma_commit();
      issued(step);
      wgmma_wait<0>();
      pipeline.release(stage);
    }
    pin(sums);
  }

  const HopperArguments& args_;
  u32 first_row_;
};

}  // namespace warptune::gpu
