// The Hopper main loop's pipeline and accumulators, on the tiles of groups whose sizes only the device knows.
//
// The weights are the left operand, so a group's rows are wgmma's columns, which come in steps of 8. A kernel holds the
// loop in several widths, and each tile takes the narrowest that has room for its rows.
#pragma once

#include "kernels/mainloop/sm90/accumulator.cuh"
#include "kernels/ops/experts/finishing.cuh"
#include "kernels/ops/experts/hopper/loader.cuh"
#include "kernels/ops/experts/hopper/scheduler.cuh"
#include "kernels/ops/experts/hopper/writer.cuh"
#include "kernels/ops/packed/hopper/kernel.cuh"
#include "kernels/ops/packed/scaled/kernel.cuh"

namespace warptune::gpu {

/// Each is a Config of the main loop, and they differ only in tile_n. The narrowest comes first.
template <class Narrowest, class... Others>
struct WidthList {
  static constexpr u32 kGranule = Narrowest::kHopper.tile_n;

  template <class Compute>
  static void with_room_for(int rows, Compute compute) {
    if constexpr (sizeof...(Others) > 0) {
      if (rows > kGranule) return WidthList<Others...>::with_room_for(rows, compute);
    }
    compute(Narrowest());
  }
};

template <WeightKind kKind, class Width>
auto accumulator_for(const HopperExpertsArguments& args, u32 first_output) {
  if constexpr (kKind == WeightKind::kDense) return WgmmaAccumulator<Width::kHopper, Width>(args, first_output);
  if constexpr (kKind == WeightKind::kPacked) return PackedAccumulator<Width>(args, first_output);
  if constexpr (kKind == WeightKind::kScaled) return ScaledAccumulator<Width>(args, first_output);
}

/// The whole producer warpgroup calls this.
template <class Config, HopperConfig C = Config::kHopper>
void load_tiles(const HopperExpertsArguments& args, Pipeline& pipeline, u32 warp) {
  for (ExpertScheduler<Config> scheduler(args); !scheduler.done(); scheduler.advance()) {
    const ExpertTile tile = scheduler.own_part();
    const TokenLoader<C, Config::Widths::kGranule> tokens(args, tile);
#pragma unroll 1
    for (u32 step = 0; step < args.steps; ++step) {
      if (step == args.steps - 1 && warp % 4 == 1) scheduler.claim_next();
      const Stage stage = pipeline.wait_free();
      if (warp % 4 == 0 && elect_one()) {
        stage.full.arrive_and_expect(args.pipeline.loaded_bytes);
#pragma unroll
        for (int product = 0; product < C.products; ++product) load_weights<Config>(args, product, stage, tile, step);
      }
      tokens.load(stage, step);
      arrive_after_copies(stage.full);
      __syncwarp();
    }
  }
  let_next_kernel_start();
  commit_copies();
  wait_for_copies<0>();
  pipeline.drain();
}

/// Applies the expert's factor and bias to a warp's sums, runs the epilogue on them, and stores the group's rows.
template <class Config, class EpilogueOp, HopperConfig C, class Writer>
void finish_tile(const HopperExpertsArguments& args, const ExpertTile& tile, u32 warp_output, const f32* sums,
                 Writer& writer) {
  constexpr int kBlocks = C.consumer_rows() / 64, kPerBlock = C.tile_n / 2, kPerPatch = kStagedRows / 2;
#pragma unroll
  for (int block = 0; block < kBlocks; ++block) {
    const u32 first_output = tile.first_output + warp_output + 64 * block;
    ExpertAffine<Config> affines[C.products][2];
#pragma unroll
    for (int n = 0; n < 2 * C.products; ++n) {
      const u32 output = min(first_output + lane_index() / 4 + n % 2 * 8, args.epilogue.rows - 1);
      affines[n / 2][n % 2] = {args.grouped, n / 2, tile.expert, output};
    }
#pragma unroll
    for (int first = 0; first < C.tile_n; first += kStagedRows) {
      // This branch also keeps the compiler from starting on later patches, for which no registers are left.
      if (first >= tile.rows) break;
      f32 patch_sums[C.products * kPerPatch] = {};
#pragma unroll
      for (int n = 0; n < C.products * kPerPatch; ++n) {
        const int product = n / kPerPatch, at = first / 2 + n % kPerPatch;
        if (at < kPerBlock)
          patch_sums[n] = affines[product][n / 2 % 2](sums[(product * kBlocks + block) * kPerBlock + at]);
      }
      const Corner patch{0, first_output, tile.first_row + first};
      const Epilogue<EpilogueOp, Writer, 1, 64, kStagedRows> epilogue(args.epilogue, patch);
      epilogue.evaluate(patch_sums, [&](int, int, const auto& values, int groups) {
        writer.write(patch, tile.rows - first, values, min(groups, (C.tile_n - first) / 8));
      });
    }
  }
}

template <class Config, class EpilogueOp, HopperConfig C = Config::kHopper>
void compute_tiles(const HopperExpertsArguments& args, Pipeline& pipeline, u32 warp) {
  const u32 group = warp / 4, group_output = C.pingpong ? 0 : group * C.consumer_rows();
  GroupWriter<EpilogueOp, C.store_path != StorePath::kDirect> writer(args, warp);
  for (ExpertScheduler<Config> scheduler(args); !scheduler.done(); scheduler.advance()) {
    const u32 turn = scheduler.turn();
    if (C.pingpong && turn % 2 != group) {
      pipeline.skip(args.steps);
      continue;
    }
    const ExpertTile tile = scheduler.own_part();
    if (C.pingpong && turn > 0) pipeline.wait_for_turn(group, (turn - 1) / 2);
    Config::Widths::with_room_for(tile.rows, [&]<class Width>(Width) {
      auto accumulator = accumulator_for<Config::kWeights, Width>(args, group_output);
      // Left undefined, the sums of all the widths would hold their registers at once.
#pragma unroll
      for (f32& sum : accumulator.values) sum = 0;
      accumulator.multiply(pipeline, args.steps, [&](u32 step) {
        if (C.pingpong && step == args.steps - 1) pipeline.pass_turn_to(group ^ 1);
      });
      finish_tile<Config, EpilogueOp, Width::kHopper>(args, tile, group_output + warp % 4 * 16, accumulator.values,
                                                      writer);
    });
  }
  fill_rest<EpilogueOp>(args.grouped, args.epilogue, 128 * C.consumers);
}

/// `Config` is the widest of its `Widths`. It also has `kWeights`, `kCluster`, and the types of an ExpertAffine.
template <class Config, class EpilogueOp, HopperConfig C = Config::kHopper>
void hopper_experts(const HopperExpertsArguments& args) {
  const u32 warp = warp_index();
  Pipeline pipeline(args.pipeline, Config::kCluster, C.tile_warps(), 1 + kTokenThreads);
  if (warp == 4 * C.consumers && elect_one()) {
    prefetch_map(args.left_map);
    if constexpr (C.products > 1) prefetch_map(args.third_map);
  }
  __syncwarp();
  ExpertScheduler<Config>::prepare(args);
  pipeline.await_barriers();
  if (warp >= 4 * C.consumers) {
    if constexpr (C.producer_registers > 0) give_up_registers<C.producer_registers>();
    load_tiles<Config>(args, pipeline, warp);
  } else {
    if constexpr (C.producer_registers > 0) claim_registers<C.consumer_registers>();
    compute_tiles<Config, EpilogueOp>(args, pipeline, warp);
  }
}

}  // namespace warptune::gpu
