// The Hopper main loop over tensors of several modes. A box spans one mode of the rows and one of K.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/contract/hopper/arguments.h"

namespace warptune::gpu {

/// `Axes` counts each operand's outer axes. The batch index selects along the first of them, and K along the others.
template <HopperConfig C, class Axes>
class TensorLoader {
 public:
  TensorLoader(const HopperContractArguments& args, const ClusterPlace& place)
      : args_(args), left_(TileShare::left(args, place)), right_(TileShare::right(args, place)) {}

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    step += work.first_step;
    locate<0>(work, step, [&](const auto& outer, u32 k) { left_.load(stage, outer, work.corner.row, k); });
    locate<1>(work, step, [&](const auto& outer, u32 k) { right_.load(stage, outer, work.corner.column, k); });
  }

  void prefetch(const WorkTile& work) const {
    for_steps_to_prefetch<C, true>(args_, work, [&](u32 step) {
      locate<0>(work, step, [&](const auto& outer, u32 k) { left_.prefetch(outer, work.corner.row, k); });
    });
    for_steps_to_prefetch<C, false>(args_, work, [&](u32 step) {
      locate<1>(work, step, [&](const auto& outer, u32 k) { right_.prefetch(outer, work.corner.column, k); });
    });
  }

 private:
  /// Calls visit(outer coordinates, step within the run).
  template <int kSide, class Visit>
  void locate(const WorkTile& work, u32 step, Visit visit) const {
    const u32 run = args_.run_steps.divide(step);
    u32 outer[kOuterAxes] = {};
#pragma unroll
    for (int n = 0; n < (kSide == 0 ? Axes::kLeftAxes : Axes::kRightAxes); ++n) {
      const OuterAxis& axis = args_.outer[kSide][n];
      const bool follows_batch = n < (kSide == 0 ? Axes::kLeftBatchAxes : Axes::kRightBatchAxes);
      outer[n] = axis.extent.remainder(axis.below.divide(follows_batch ? work.corner.batch : run));
    }
    visit(outer, step - run * args_.run_steps.value);
  }

  const HopperContractArguments& args_;
  TmaOperand<LeftTile<C>> left_;
  TmaOperand<RightTile<C>> right_;
};

template <class Config, class EpilogueOp>
void hopper_contract(const HopperContractArguments& args) {
  run_hopper<Config, EpilogueOp, TensorLoader<Config::kHopper, Config>>(args);
}

}  // namespace warptune::gpu
