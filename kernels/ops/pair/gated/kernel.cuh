// Two products of one input: the Hopper main loop with a second tile of weights in each stage.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"

namespace warptune::gpu {

template <HopperConfig C>
class GatedLoader {
 public:
  GatedLoader(const HopperArguments& args, const ClusterPlace& place)
      : args_(args), first_(args, place), second_(TileShare::third(args, place, C.third_is_left)) {}

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    first_.load(stage, work, step);
    second_.load(stage, work.corner.batch, first_output(work), work.first_step + step);
  }

  void prefetch(const WorkTile& work) const {
    first_.prefetch(work);
    for_steps_to_prefetch<C, C.third_is_left>(
        args_, work, [&](u32 step) { second_.prefetch(work.corner.batch, first_output(work), step); });
  }

 private:
  using Weights = SharedTile<C.element_bytes, C.third_is_left ? C.tile_m : C.tile_n, C.tile_k,
                             C.third_is_left ? C.left_k_major : C.right_k_major>;

  static u32 first_output(const WorkTile& work) { return C.third_is_left ? work.corner.row : work.corner.column; }

  const HopperArguments& args_;
  MatrixLoader<C> first_;
  TmaOperand<Weights> second_;
};

template <class Config, class EpilogueOp>
void hopper_gated(const HopperArguments& args) {
  run_hopper<Config, EpilogueOp, GatedLoader<Config::kHopper>>(args);
}

}  // namespace warptune::gpu
