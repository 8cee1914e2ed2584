// The Hopper main loop: one thread fills a pipeline of stages by TMA, and consumer warpgroups multiply them with wgmma.
//
// The loader, the tile scheduler and the accumulator are replaceable. Each has its contract at the top of its header.
#pragma once

#include "kernels/mainloop/reduction.cuh"
#include "kernels/mainloop/sm90/accumulator.cuh"
#include "kernels/mainloop/sm90/loader.cuh"
#include "kernels/mainloop/sm90/scheduler.cuh"
#include "kernels/mainloop/sm90/writer.cuh"

namespace warptune::gpu {

/// A whole warp calls this, and one of its threads does the loading. `after_tile(work)` may load further stages.
template <TileScheduler Scheduler, StageLoader Loader, class AfterTile>
void produce(const HopperArguments& args, Scheduler scheduler, Pipeline& pipeline, const Loader& loader,
             AfterTile after_tile) {
  // If it can, it asks L2 for its first tile while other warps set up the barriers.
  if constexpr (Scheduler::kNeedsPreparing) pipeline.await_barriers();
  const bool is_idle = Scheduler::kMayBeIdle && scheduler.done();
  WorkTile work = is_idle ? WorkTile{} : scheduler.next();
  if (!is_idle && elect_one()) loader.prefetch(work);
  if constexpr (!Scheduler::kNeedsPreparing) pipeline.await_barriers();
  if (is_idle || !elect_one()) return;

  wait_for_previous_kernel();
  for (;; work = scheduler.next()) {
    scheduler.begin_loading(work);
    u32 bytes = args.pipeline.loaded_bytes;
    if constexpr (requires { loader.bytes(work); }) bytes = loader.bytes(work);
#pragma unroll 1
    for (u32 step = 0; step < work.steps; ++step) {
      loader.load(pipeline.wait_empty(bytes), work, step);
      scheduler.after_load(step);
    }
    after_tile(work);
    if (scheduler.done()) break;
  }
  pipeline.drain();
}

template <HopperConfig C, class EpilogueOp, TileScheduler Scheduler, TileAccumulator Accumulator, class Arguments>
void consume(const Arguments& args, Pipeline& pipeline, u32 warp) {
  constexpr int kRows = C.consumer_rows(), kTileWarps = C.tile_warps();
  const u32 group = warp / 4, group_row = C.pingpong ? 0 : group * kRows;
  auto writer = make_writer<EpilogueOp, C.store_path>(args, warp);
  using TileEpilogue = Epilogue<EpilogueOp, decltype(writer), kRows / 64, 64, C.tile_n>;
  Scheduler scheduler(args, WarpRole::kConsumer);
  wait_for_previous_kernel();

  for (u32 turn = 0; !scheduler.done(); ++turn) {
    const WorkTile work = scheduler.next();
    if (C.pingpong && turn % 2 != group) {
      pipeline.skip(work.steps);
      continue;
    }
    const u32 warp_row = group_row + warp % 4 * 16;
    const Corner corner = work.corner.moved(warp_row, 0);
    const TileEpilogue epilogue(args.epilogue, corner, shared_base() + args.staging.slots_offset, warp);
    epilogue.begin();
    epilogue.prefetch_in_time(Scheduler(scheduler), turn, work.steps, warp_row);

    if (C.pingpong && turn > 0) pipeline.wait_for_turn(group, (turn - 1) / 2);
    Accumulator accumulator(args, group_row);
    accumulator.multiply(pipeline, work.steps, [&](u32 step) {
      if (C.pingpong && step == work.steps - 1) pipeline.pass_turn_to(group ^ 1);
    });

    if (corner.row >= args.epilogue.rows || corner.column >= args.epilogue.columns) continue;
    if (reduce_split_k<C, kTileWarps>(args.scheduler, work, warp % kTileWarps, accumulator.values)) {
      epilogue.store(accumulator.values, writer);
    }
  }
}

/// Sets up the block, and calls `producer` in each warp that loads and `consumer` in every consumer warp. The producer
/// must await the pipeline's barriers itself.
template <HopperConfig C, TileScheduler Scheduler, class Arguments, class Producer, class Consumer>
void take_roles(const Arguments& args, Producer producer, Consumer consumer) {
  static_assert(C.consumer_rows() % 64 == 0 && C.tile_n % 8 == 0 && C.tile_n <= 256, "wgmma has no such shape");
  static_assert(C.tile_k * C.element_bytes % kSlabRowBytes == 0, "a K step must be whole slabs");
  static_assert(!C.pingpong || C.consumers == 2, "ping-pong takes two consumers");
  static_assert(C.producer_groups() * C.producer_registers + C.consumers * C.consumer_registers <= 512,
                "an SM has too few registers");
  static_assert(!(C.dynamic && C.splits_tiles), "dynamic scheduling needs whole tiles");
  static_assert(!C.settle || (C.splits_tiles && C.products == 1), "settle needs one product whose tiles are split");

  constexpr int kTileWarps = C.tile_warps();
  const ClusterPlace place(args.scheduler);
  const u32 warp = warp_index();
  Scheduler::prepare(args);
  Pipeline pipeline(args.pipeline, place.size, kTileWarps, C.loads_by_threads ? 5 : 1);
  if (warp >= 4 * C.consumers) {
    if constexpr (C.producer_registers > 0) give_up_registers<C.producer_registers>();
    if (C.loads_by_threads || warp == 4 * C.consumers) {
      producer(pipeline, place);
    } else {
      pipeline.await_barriers();
    }
  } else {
    pipeline.await_barriers();
    if constexpr (C.producer_registers > 0) claim_registers<C.consumer_registers>();
    consumer(pipeline, warp);
  }
}

/// The host writes `Config`, which has the HopperConfig `kHopper` and the function `wgmma`. Every part is constructed
/// from `args`, which are HopperArguments or derive from them.
template <class Config, class EpilogueOp, StageLoader Loader,
          TileScheduler Scheduler = MaskedScheduler<Config::kHopper, EpilogueOp>,
          TileAccumulator Accumulator = WgmmaAccumulator<Config::kHopper, Config>, class Arguments>
void run_hopper(const Arguments& args) {
  take_roles<Config::kHopper, Scheduler>(
      args,
      [&](Pipeline& pipeline, const ClusterPlace& place) {
        produce(args, Scheduler(args, WarpRole::kProducer), pipeline, Loader(args, place), [](const WorkTile&) {});
      },
      [&](Pipeline& pipeline, u32 warp) {
        consume<Config::kHopper, EpilogueOp, Scheduler, Accumulator>(args, pipeline, warp);
      });
}

template <class Config, class EpilogueOp>
void hopper_gemm(const TrimmedArguments& args) {
  run_hopper<Config, EpilogueOp, TrimmingLoader<Config::kHopper>>(args);
}

}  // namespace warptune::gpu
