// The Hopper main loop for windows that TMA cannot load. Every warpgroup that does not multiply is a producer. They
// take the K steps in turn, so that one's loads are under way while another stores.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/conv/any/loader.cuh"

namespace warptune::gpu {

/// Stands in the place of a ThreadOperand for an operand that TMA loads.
struct ByTma {
  static constexpr int kUnits = 0;

  ByTma(const ThreadOperandArguments&, u32, u32, u32) {}
  void enter_step(u32) {}
  void load(u32 (&)[kUnitElements], int) const {}
  void store(u32, const u32 (&)[kUnitElements], int) const {}
};

/// A unit is stored while the next is under way, unless that takes more registers than the consumers have left.
template <HopperConfig C, class Left, class Right>
void copy_tiles(const HopperArguments& args, const Left& left, const Right& right, const Stage& stage) {
  constexpr int kUnits = Left::kUnits + Right::kUnits;
  constexpr int kAhead = C.producer_registers > 0 && kUnits > 2 ? 0 : 1;
  u32 values[2][kUnitElements];
#pragma unroll
  for (int unit = 0; unit < kUnits + kAhead; ++unit) {
    if (unit < Left::kUnits) left.load(values[unit % 2], unit);
    if (unit >= Left::kUnits && unit < kUnits) right.load(values[unit % 2], unit - Left::kUnits);
    const int done = unit - kAhead;
    if (done >= 0 && done < Left::kUnits) left.store(stage.address, values[done % 2], done);
    if (done >= Left::kUnits) right.store(stage.address + args.right.offset, values[done % 2], done - Left::kUnits);
  }
}

template <class Config, class Scheduler, HopperConfig C = Config::kHopper>
void produce_in_turn(const AnyStrideArguments& args, Pipeline& pipeline, const ClusterPlace& place) {
  using Left = typename Config::Left;
  using Right = typename Config::Right;
  constexpr u32 kGroups = C.producer_groups();
  const u32 warp = warp_index();
  Scheduler scheduler(args, WarpRole::kProducer);
  u32 step = warp / 4 - C.consumers;
  pipeline.skip(step);
  pipeline.await_barriers();
  wait_for_previous_kernel();

  while (!scheduler.done()) {
    const WorkTile work = scheduler.next();
    const auto [batch, row, column] = work.corner;
    if (step < work.steps) {
      Left left(args.left_view, batch, row, args.epilogue.rows);
      Right right(args.right_view, batch, column, args.epilogue.columns);
#pragma unroll 1
      for (; step < work.steps; step += kGroups) {
        const u32 k_step = work.first_step + step;
        left.enter_step(k_step);
        right.enter_step(k_step);
        const Stage stage = pipeline.wait_free();
        if (warp % 4 == 0 && elect_one()) {
          stage.full.arrive_and_expect(args.pipeline.loaded_bytes);
          if constexpr (kSame<Left, ByTma>)
            TmaOperand<LeftTile<C>>(TileShare::left(args, place)).load(stage, batch, row, k_step);
          if constexpr (kSame<Right, ByTma>)
            TmaOperand<RightTile<C>>(TileShare::right(args, place)).load(stage, batch, column, k_step);
        }
        __syncwarp();
        copy_tiles<C>(args, left, right, stage);
        fence_for_tma();
        __syncwarp();
        if (lane_index() == 0) stage.full.arrive();
#pragma unroll
        for (u32 other = 1; other < kGroups; ++other) pipeline.advance();
      }
    }
    step -= work.steps;
  }
  let_next_kernel_start();
}

template <class Config, class EpilogueOp, HopperConfig C = Config::kHopper>
void hopper_any(const AnyStrideArguments& args) {
  using Scheduler = MaskedScheduler<C, EpilogueOp>;
  take_roles<C, Scheduler>(
      args,
      [&](Pipeline& pipeline, const ClusterPlace& place) { produce_in_turn<Config, Scheduler>(args, pipeline, place); },
      [&](Pipeline& pipeline, u32 warp) {
        consume<C, EpilogueOp, Scheduler, WgmmaAccumulator<C, Config>>(args, pipeline, warp);
      });
}

}  // namespace warptune::gpu
