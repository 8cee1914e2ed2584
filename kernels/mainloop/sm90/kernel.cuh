// The Hopper main loop: one thread feeds a ring of stages by TMA, and consumer warpgroups multiply them with wgmma.
//
// Cooperative consumers split each tile by rows. Ping-pong consumers take whole tiles in turn, so that one multiplies
// while the other stores.
#pragma once

#include "kernels/mainloop/reduction.cuh"
#include "kernels/mainloop/sm90/accumulator.cuh"
#include "kernels/mainloop/sm90/loader.cuh"
#include "kernels/mainloop/sm90/schedule.cuh"
#include "kernels/mainloop/sm90/writer.cuh"

namespace warptune::gpu {

/// The warps of a block that read each stage, and between them hold its tile.
template <class C>
constexpr int kTileWarps = C::kPingPong ? 4 : 4 * C::kConsumers;

constexpr u32 kShortTileSteps = 4;

/// `after_tile(work)` may load further stages.
template <class AnySchedule, class Loader, class AfterTile>
void produce(const HopperArguments& args, AnySchedule schedule, Pipeline& pipeline, const Loader& loader,
             AfterTile after_tile) {
  Work work = schedule.next();
  loader.prefetch(work);
  wait_for_previous_kernel();
  for (;;) {
    const u32 drawn = schedule.draw();
    const u32 handoff = work.steps - 1 - min(args.handoff_steps, work.steps - 1);
    // Consumers may wait for the next tile before they release a stage of this one.
    const u32 dealing = min(handoff, args.pipeline.stages - 1);
    u32 bytes = args.pipeline.loaded_bytes;
    if constexpr (requires { loader.bytes(work); }) bytes = loader.bytes(work);
#pragma unroll 1
    for (u32 step = 0; step < work.steps; ++step) {
      loader.load(pipeline.wait_empty(bytes), work, step);
      if (step == dealing) schedule.deal(drawn);
      if (step == handoff && schedule.done()) let_next_kernel_start();
    }
    after_tile(work);
    if (schedule.done()) break;
    work = schedule.next();
  }
  pipeline.drain();
}

template <class C, class Formula>
void consume(const HopperArguments& args, Pipeline& pipeline, u32 warp) {
  const u32 group = warp / 4;
  const u32 first_row = C::kPingPong ? 0 : group * Accumulator<C>::kRows;
  auto writer = make_writer<Formula, C::kStorePath>(args, warp);
  using Tile = Epilogue<Formula, decltype(writer), Accumulator<C>::kBlocks, 64, C::kTileN>;
  MaskedSchedule<C, Formula, true> schedule(args);
  wait_for_previous_kernel();

  for (u32 turn = 0; !schedule.done(); ++turn) {
    const Work work = schedule.next();
    if (C::kPingPong && turn % 2 != group) {
      pipeline.skip(work.steps);
      continue;
    }
    const Corner corner = work.corner.moved(first_row + warp % 4 * 16, 0);
    const Tile tile(args.epilogue, corner, shared_base() + args.staging.slots_offset, warp);
    tile.begin();
    if constexpr (Formula::Operands::kHasMatrix) {
      // A short tile does not last long enough to hide its own operands' trip from memory.
      const bool looks_ahead = work.steps <= kShortTileSteps;
      constexpr u32 kAhead = C::kIsDynamic ? 1 : 2;
      if (!looks_ahead || turn < kAhead) tile.prefetch();
      HopperSchedule<C, true> ahead = schedule;
      if (looks_ahead && kAhead > 1 && !ahead.done()) ahead.next();
      if (looks_ahead && !ahead.done())
        Tile(args.epilogue, ahead.next().corner.moved(first_row + warp % 4 * 16, 0)).prefetch();
    }

    if (C::kPingPong && turn > 0) pipeline.wait_for_turn(group, (turn - 1) / 2);
    Accumulator<C> accumulator(args, first_row);
    accumulator.multiply(pipeline, work.steps, [&](u32 step) {
      if (C::kPingPong && step == work.steps - 1) pipeline.pass_turn_to(group ^ 1);
    });

    if (corner.row >= args.epilogue.rows || corner.column >= args.epilogue.columns) continue;
    if (complete_sums<C, kTileWarps<C>>(args.schedule, work, warp % kTileWarps<C>, accumulator.sums)) {
      tile.store(accumulator.sums, writer);
    }
  }
}

/// Every block of the grid has work.
template <class C, class Producer, class Consumer>
void take_roles(const HopperArguments& args, Producer producer, Consumer consumer) {
  const ClusterPlace place(args.schedule);
  const u32 warp = warp_index();
  HopperSchedule<C, true>::prepare(args);
  Pipeline pipeline(args.pipeline, place.size, kTileWarps<C>);
  if (warp >= 4 * C::kConsumers) {
    if constexpr (C::kProducerRegisters > 0) give_up_registers<C::kProducerRegisters>();
    if (warp == 4 * C::kConsumers && elect_one()) producer(pipeline, place);
  } else {
    if constexpr (C::kProducerRegisters > 0) claim_registers<C::kConsumerRegisters>();
    consumer(pipeline, warp);
  }
}

/// The loader is made from `for_loader`.
template <class C, class Formula, class Loader, class Arguments>
void run_hopper(const HopperArguments& args, const Arguments& for_loader) {
  take_roles<C>(
      args,
      [&](Pipeline& pipeline, const ClusterPlace& place) {
        produce(args, MaskedSchedule<C, Formula, false>(args), pipeline, Loader(for_loader, place), [](const Work&) {});
      },
      [&](Pipeline& pipeline, u32 warp) { consume<C, Formula>(args, pipeline, warp); });
}

template <class C, class Formula>
void hopper_gemm(const TrimmedArguments& args) {
  run_hopper<C, Formula, TrimmingLoader<C>>(args.product, args);
}

}  // namespace warptune::gpu
