// Two products of one input: the Hopper main loop with a second tile of weights in each stage.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"

namespace warptune::gpu {

template <class C>
class GatedLoader {
 public:
  GatedLoader(const HopperArguments& args, const ClusterPlace& place)
      : args_(args), first_(args, place), second_(TileShare::third(args, place, C::kThirdIsLeft)) {}

  void load(const Stage& stage, const Work& work, u32 step) const {
    first_.load(stage, work, step);
    second_.load(stage, work.corner.batch, first_output(work), work.first_step + step);
  }

  void prefetch(const Work& work) const {
    first_.prefetch(work);
    for_steps_to_prefetch<C, C::kThirdIsLeft>(
        args_, work, [&](u32 step) { second_.prefetch(work.corner.batch, first_output(work), step); });
  }

 private:
  using Weights = SharedTile<C::kElementBytes, C::kThirdIsLeft ? C::kTileM : C::kTileN, C::kTileK,
                             C::kThirdIsLeft ? C::kLeftKMajor : C::kRightKMajor>;

  static u32 first_output(const Work& work) { return C::kThirdIsLeft ? work.corner.row : work.corner.column; }

  const HopperArguments& args_;
  MatrixLoader<C> first_;
  TmaOperand<Weights> second_;
};

template <class C, class Formula>
void hopper_gated(const HopperArguments& args) {
  run_hopper<C, Formula, GatedLoader<C>>(args, args);
}

}  // namespace warptune::gpu
