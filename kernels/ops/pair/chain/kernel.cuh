// Two products in a row, with the intermediate in registers.
//
// A tile has all the hidden columns of its rows. Once they are summed, the activation rounds them into wgmma's left
// operand, whose layout is that of the sums. The second weights then come through the same ring, a chunk of the
// output's columns to a stage.
#pragma once

#include "kernels/ops/conv/hopper/kernel.cuh"
#include "kernels/ops/pair/chain/arguments.h"

namespace warptune::gpu {

template <class C>
using ChunkTile = SharedTile<C::kElementBytes, C::kChunkN, C::kTileN, C::kThirdKMajor>;

/// A warpgroup's rows of the intermediate.
template <class C>
class Hidden {
 public:
  static constexpr int kBlocks = Accumulator<C>::kBlocks;
  using ActivationTile = Epilogue<typename C::Between, DirectWriter<typename C::Between>, kBlocks, 64, C::kTileN>;

  Hidden(const ActivationTile& tile, const Accumulator<C>& first, u32 columns) {
    tile.evaluate(first.sums, [&](int block, int first_group, const auto& values, int groups) {
#pragma unroll
      for (int n = 0; n < 2 * groups; ++n) {
        const int group = first_group + n / 2;
        pairs_[block * kPerBlock + 2 * group + n % 2] = values[n / 2][n % 2].bits & mask_of(group, columns);
      }
    });
    pin(pairs_);
  }

  /// Multiplies by the pipeline's next stage.
  void multiply(const HopperArguments& args, Pipeline& pipeline, f32 (&sums)[kBlocks * C::kChunkN / 2]) const {
    const Stage stage = pipeline.wait_full();
    const ChunkTile<C> weights(args.third, stage.address, 0);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < ChunkTile<C>::kSlices; ++slice) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        C::wgmma(sums + block * C::kChunkN / 2, pairs_ + block * kPerBlock + 4 * slice, weights.slice(0, slice),
                 slice > 0);
      }
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin(sums);
    pipeline.release(stage);
  }

 private:
  static constexpr int kPerBlock = C::kTileN / 4;

  /// The last slice may reach past the hidden columns, where the activation can give anything.
  static u32 mask_of(int group, u32 columns) {
    if (group < C::kTileN / 8 - 2) return ~0U;
    const u32 column = 8 * group + lane_index() % 4 * 2;
    return column + 1 < columns ? ~0U : column < columns ? 0xFFFF : 0;
  }

  u32 pairs_[kBlocks * kPerBlock];
};

template <class C, class Formula>
void consume_chain(const ChainArguments& chain, Pipeline& pipeline, u32 warp) {
  constexpr u32 kPrefetchedColumns = 256 / C::kChunkN * C::kChunkN;
  const HopperArguments& args = chain.first.hopper;
  const u32 first_row = warp / 4 * Accumulator<C>::kRows;
  auto writer = make_writer<Formula, C::kStorePath>(args, warp);
  using Chunk = Epilogue<Formula, decltype(writer), Hidden<C>::kBlocks, 64, C::kChunkN>;
  HopperSchedule<C, true> schedule(args);
  wait_for_previous_kernel();

  while (!schedule.done()) {
    const Work work = schedule.next();
    const Corner corner = work.corner.moved(first_row + warp % 4 * 16, 0);
    const typename Hidden<C>::ActivationTile activation(chain.activation, corner);
    activation.prefetch();
#pragma unroll 1
    for (u32 column = 0; column < kPrefetchedColumns; column += C::kChunkN)
      Chunk(args.epilogue, corner.moved(0, column)).prefetch();

    // Sums that start undefined would count as alive all along, and the two products could not share registers.
    Accumulator<C> first(args, first_row);
#pragma unroll
    for (f32& sum : first.sums) sum = 0;
    first.multiply(pipeline, work.steps, [](u32) {});
    const Hidden<C> hidden(activation, first, chain.activation.columns);
#pragma unroll 1
    for (u32 column = 0; column < args.epilogue.columns; column += C::kChunkN) {
      const Chunk chunk(args.epilogue, corner.moved(0, column), shared_base() + args.staging.slots_offset, warp);
      chunk.begin();
      Chunk(args.epilogue, corner.moved(0, column + kPrefetchedColumns)).prefetch();
      f32 sums[Hidden<C>::kBlocks * C::kChunkN / 2] = {};
      hidden.multiply(args, pipeline, sums);
      if (corner.row < args.epilogue.rows) chunk.store(sums, writer);
    }
  }
}

/// The first product's loader is made from `for_loader`.
template <class C, class Formula, class Loader, class Arguments>
void run_chain(const ChainArguments& chain, const Arguments& for_loader) {
  const HopperArguments& args = chain.first.hopper;
  const auto producer = [&](Pipeline& pipeline, const ClusterPlace& place) {
    const TmaOperand<ChunkTile<C>> weights(TileShare::third(args, place, false));
    produce(args, HopperSchedule<C, false>(args), pipeline, Loader(for_loader, place), [&](const Work& work) {
#pragma unroll 1
      for (u32 column = 0; column < args.epilogue.columns; column += C::kChunkN)
        weights.load(pipeline.wait_empty(chain.chunk_bytes), work.corner.batch, column, 0);
    });
  };
  take_roles<C>(args, producer,
                [&](Pipeline& pipeline, u32 warp) { consume_chain<C, Formula>(chain, pipeline, warp); });
}

template <class C, class Formula>
void hopper_gemm_chain(const ChainArguments& chain) {
  run_chain<C, Formula, MatrixLoader<C>>(chain, chain.first.hopper);
}

template <class C, class Formula>
void hopper_conv_chain(const ChainArguments& chain) {
  run_chain<C, Formula, typename C::Loader>(chain, chain.first);
}

}  // namespace warptune::gpu
