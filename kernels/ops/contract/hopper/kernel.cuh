// The Hopper main loop over tensors of several modes. A box spans one mode of the rows and one of K.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/contract/hopper/arguments.h"

namespace warptune::gpu {

/// Of each operand's outer axes, the first follow the batch, and the others the run of K.
template <class C>
class TensorLoader {
 public:
  TensorLoader(const HopperContractArguments& args, const ClusterPlace& place)
      : args_(args), left_(TileShare::left(args.hopper, place)), right_(TileShare::right(args.hopper, place)) {}

  void load(const Stage& stage, const Work& work, u32 step) const {
    step += work.first_step;
    locate<0>(work, step, [&](const auto& outer, u32 k) { left_.load(stage, outer, work.corner.row, k); });
    locate<1>(work, step, [&](const auto& outer, u32 k) { right_.load(stage, outer, work.corner.column, k); });
  }

  void prefetch(const Work& work) const {
    for_steps_to_prefetch<C, true>(args_.hopper, work, [&](u32 step) {
      locate<0>(work, step, [&](const auto& outer, u32 k) { left_.prefetch(outer, work.corner.row, k); });
    });
    for_steps_to_prefetch<C, false>(args_.hopper, work, [&](u32 step) {
      locate<1>(work, step, [&](const auto& outer, u32 k) { right_.prefetch(outer, work.corner.column, k); });
    });
  }

 private:
  /// Calls visit(outer coordinates, step within the run).
  template <int kSide, class Visit>
  void locate(const Work& work, u32 step, Visit visit) const {
    const u32 run = args_.run_steps.divide(step);
    u32 outer[kOuterAxes] = {};
#pragma unroll
    for (int n = 0; n < (kSide == 0 ? C::kLeftAxes : C::kRightAxes); ++n) {
      const OuterAxis& axis = args_.outer[kSide][n];
      const bool follows_batch = n < (kSide == 0 ? C::kLeftBatchAxes : C::kRightBatchAxes);
      outer[n] = axis.extent.remainder(axis.below.divide(follows_batch ? work.corner.batch : run));
    }
    visit(outer, step - run * args_.run_steps.value);
  }

  const HopperContractArguments& args_;
  TmaOperand<LeftTile<C>> left_;
  TmaOperand<RightTile<C>> right_;
};

template <class C, class Formula>
void hopper_contract(const HopperContractArguments& args) {
  run_hopper<C, Formula, TensorLoader<C>>(args.hopper, args);
}

}  // namespace warptune::gpu
