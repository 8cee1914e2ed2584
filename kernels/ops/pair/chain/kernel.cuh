// Two products in a row, with the intermediate in registers.
//
// A tile has all the hidden columns of its rows. The activation rounds the first product's accumulators into wgmma's
// left operand, which has the same layout in registers. The second weights then come through the same pipeline, with a
// chunk of the output's columns in each stage.
#pragma once

#include "kernels/ops/conv/hopper/kernel.cuh"
#include "kernels/ops/pair/chain/arguments.h"

namespace warptune::gpu {

template <class Config, HopperConfig C = Config::kHopper>
using ChunkTile = SharedTile<C.element_bytes, Config::kChunkN, C.tile_n, Config::kThirdKMajor>;

/// A warpgroup's rows of the intermediate.
template <class Config, HopperConfig C = Config::kHopper>
class Hidden {
 public:
  static constexpr int kBlocks = C.consumer_rows() / 64;
  using ActivationTile =
      Epilogue<typename Config::Between, DirectWriter<typename Config::Between>, kBlocks, 64, C.tile_n>;

  Hidden(const ActivationTile& tile, const WgmmaAccumulator<C, Config>& first, u32 columns) {
    tile.evaluate(first.values, [&](int block, int first_group, const auto& values, int groups) {
#pragma unroll
      for (int n = 0; n < 2 * groups; ++n) {
        const int group = first_group + n / 2;
        pairs_[block * kPerBlock + 2 * group + n % 2] = values[n / 2][n % 2].bits & mask_of(group, columns);
      }
    });
    pin(pairs_);
  }

  /// Multiplies by the pipeline's next stage.
  void multiply(const HopperArguments& args, Pipeline& pipeline, f32 (&acc)[kBlocks * Config::kChunkN / 2]) const {
    const Stage stage = pipeline.wait_full();
    const ChunkTile<Config> weights(args.third, stage.address, 0);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < ChunkTile<Config>::kSlices; ++slice) {
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        Config::wgmma(acc + block * Config::kChunkN / 2, pairs_ + block * kPerBlock + 4 * slice,
                      weights.slice(0, slice), slice > 0);
      }
    }
    wgmma_commit();
    wgmma_wait<0>();
    pin(acc);
    pipeline.release(stage);
  }

 private:
  static constexpr int kPerBlock = C.tile_n / 4;

  /// The last slice may reach past the hidden columns, where the activation can give anything.
  static u32 mask_of(int group, u32 columns) {
    if (group < C.tile_n / 8 - 2) return ~0U;
    const u32 column = 8 * group + lane_index() % 4 * 2;
    return column + 1 < columns ? ~0U : column < columns ? 0xFFFF : 0;
  }

  u32 pairs_[kBlocks * kPerBlock];
};

template <class Config, class EpilogueOp, HopperConfig C = Config::kHopper>
void consume_chain(const ChainArguments& chain, Pipeline& pipeline, u32 warp) {
  constexpr u32 kPrefetchedColumns = 256 / Config::kChunkN * Config::kChunkN;
  const HopperArguments& args = chain.first;
  constexpr int kRows = C.consumer_rows();
  const u32 first_row = warp / 4 * kRows;
  auto writer = make_writer<EpilogueOp, C.store_path>(args, warp);
  using ChunkEpilogue = Epilogue<EpilogueOp, decltype(writer), Hidden<Config>::kBlocks, 64, Config::kChunkN>;
  DenseScheduler<C> scheduler(args, WarpRole::kConsumer);
  wait_for_previous_kernel();

  while (!scheduler.done()) {
    const WorkTile work = scheduler.next();
    const Corner corner = work.corner.moved(first_row + warp % 4 * 16, 0);
    const typename Hidden<Config>::ActivationTile activation(chain.activation, corner);
    activation.prefetch();
#pragma unroll 1
    for (u32 column = 0; column < kPrefetchedColumns; column += Config::kChunkN)
      ChunkEpilogue(args.epilogue, corner.moved(0, column)).prefetch();

    // Accumulators that start undefined would count as alive all along, and the two products could not share registers.
    WgmmaAccumulator<C, Config> first(args, first_row);
#pragma unroll
    for (f32& value : first.values) value = 0;
    first.multiply(pipeline, work.steps, [](u32) {});
    const Hidden<Config> hidden(activation, first, chain.activation.columns);
#pragma unroll 1
    for (u32 column = 0; column < args.epilogue.columns; column += Config::kChunkN) {
      const ChunkEpilogue chunk(args.epilogue, corner.moved(0, column), shared_base() + args.staging.slots_offset,
                                warp);
      chunk.begin();
      ChunkEpilogue(args.epilogue, corner.moved(0, column + kPrefetchedColumns)).prefetch();
      f32 acc[Hidden<Config>::kBlocks * Config::kChunkN / 2] = {};
      hidden.multiply(args, pipeline, acc);
      if (corner.row < args.epilogue.rows) chunk.store(acc, writer);
    }
  }
}

/// `Loader` loads the first product's operands.
template <class Config, class EpilogueOp, StageLoader Loader, HopperConfig C = Config::kHopper>
void run_chain(const ChainArguments& chain) {
  const HopperArguments& args = chain.first;
  const auto producer = [&](Pipeline& pipeline, const ClusterPlace& place) {
    const TmaOperand<ChunkTile<Config>> weights(TileShare::third(args, place, false));
    produce(args, DenseScheduler<C>(args, WarpRole::kProducer), pipeline, Loader(chain.first, place),
            [&](const WorkTile& work) {
#pragma unroll 1
              for (u32 column = 0; column < args.epilogue.columns; column += Config::kChunkN)
                weights.load(pipeline.wait_empty(chain.chunk_bytes), work.corner.batch, column, 0);
            });
  };
  take_roles<C, DenseScheduler<C>>(
      args, producer, [&](Pipeline& pipeline, u32 warp) { consume_chain<Config, EpilogueOp>(chain, pipeline, warp); });
}

template <class Config, class EpilogueOp>
void hopper_gemm_chain(const ChainArguments& chain) {
  run_chain<Config, EpilogueOp, MatrixLoader<Config::kHopper>>(chain);
}

template <class Config, class EpilogueOp>
void hopper_conv_chain(const ChainArguments& chain) {
  run_chain<Config, EpilogueOp, typename Config::Loader>(chain);
}

}  // namespace warptune::gpu
