// Products of one input, side by side: the Hopper main loop with weights that lie in several tensors.
#pragma once

#include "kernels/mainloop/sm90/kernel.cuh"
#include "kernels/ops/joined/arguments.h"

namespace warptune::gpu {

/// No tile has columns of two parts. If the product is swapped, the weights are its left operand.
template <HopperConfig C, bool kSwapped>
class JoinedLoader {
 public:
  JoinedLoader(const JoinedArguments& args, const ClusterPlace& place)
      : args_(args),
        input_(kSwapped ? TileShare::right(args, place) : TileShare::left(args, place)),
        first_(share_of(kSwapped ? args.left_map : args.right_map, place)),
        second_(share_of(args.later_maps[0], place)),
        third_(share_of(args.later_maps[1], place)) {}

  u32 bytes(const WorkTile& work) const {
    return args_.pipeline.loaded_bytes - input_.trimmed_bytes(input_rows(), first_input(work), C.empty_slices);
  }

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    const u32 batch = work.corner.batch;
    input_.load_trimmed(kSwapped ? args_.right_edge_map : args_.left_edge_map, input_rows(), stage, batch,
                        first_input(work), work.first_step + step);
    with_part(work, [&](const auto& part, u32 column) { part.load(stage, batch, column, work.first_step + step); });
  }

  void prefetch(const WorkTile& work) const {
    const u32 batch = work.corner.batch;
    with_part(work, [&](const auto& part, u32 column) {
      for_steps_to_prefetch<C, kSwapped>(args_, work, [&](u32 step) { part.prefetch(batch, column, step); });
    });
    for_steps_to_prefetch<C, !kSwapped>(args_, work,
                                        [&](u32 step) { input_.prefetch(batch, first_input(work), step); });
  }

 private:
  template <bool kLeft>
  using Operand = TmaOperand<
      SharedTile<C.element_bytes, kLeft ? C.tile_m : C.tile_n, C.tile_k, kLeft ? C.left_k_major : C.right_k_major>>;

  TileShare share_of(const TensorMap& map, const ClusterPlace& place) const {
    if constexpr (kSwapped) return {map, args_.left, place.column, place.row};
    return {map, args_.right, place.row, place.rank - place.row};
  }

  /// Calls `visit` with the part that holds the tile's weights, and the column where they start in it.
  template <class Visit>
  void with_part(const WorkTile& work, Visit visit) const {
    const u32 column = kSwapped ? work.corner.row : work.corner.column;
    if (column < args_.later_starts[0]) return visit(first_, column);
    if (column < args_.later_starts[1]) return visit(second_, column - args_.later_starts[0]);
    visit(third_, column - args_.later_starts[1]);
  }

  u32 input_rows() const { return kSwapped ? args_.epilogue.columns : args_.epilogue.rows; }
  static u32 first_input(const WorkTile& work) { return kSwapped ? work.corner.column : work.corner.row; }

  const JoinedArguments& args_;
  Operand<!kSwapped> input_;
  Operand<kSwapped> first_, second_, third_;
};

template <class Config, class EpilogueOp>
void hopper_joined(const JoinedArguments& args) {
  run_hopper<Config, EpilogueOp, JoinedLoader<Config::kHopper, Config::kSwapped>>(args);
}

}  // namespace warptune::gpu
