// The stage loader for packed weights. A stage has the strips of its tile, and then the activations. The weights'
// `share_rows` count strips.
#pragma once

#include "kernels/mainloop/sm90/loader.cuh"
#include "kernels/ops/packed/config.h"

namespace warptune::gpu {

/// What one strip has in a stage.
template <HopperConfig C, PanelFormat F>
constexpr u32 kStripBytes = C.tile_k / 128 * F.bytes;

template <HopperConfig C, PanelFormat F>
class PackedLoader {
 public:
  PackedLoader(const TrimmedArguments& args, const ClusterPlace& place)
      : args_(args),
        weights_(TileShare::left(args, place)),
        second_weights_(C.products > 1 ? TileShare::third(args, place, true) : weights_),
        activations_(TileShare::right(args, place)) {}

  u32 bytes(const WorkTile& work) const {
    return args_.pipeline.loaded_bytes - activations_.trimmed_bytes(args_.epilogue.columns, work.corner.column, 0);
  }

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    step += work.first_step;
    load_strips(weights_, stage, work, step);
    if constexpr (C.products > 1) load_strips(second_weights_, stage, work, step);
    activations_.load_trimmed(args_.right_edge_map, args_.epilogue.columns, stage, 0, work.corner.column, step);
  }

  void prefetch(const WorkTile& work) const {
    for_steps_to_prefetch<C, true>(args_, work, [&](u32 step) {
      prefetch_box(weights_.map, box(work, step));
      if constexpr (C.products > 1) prefetch_box(second_weights_.map, box(work, step));
    });
    for_steps_to_prefetch<C, false>(args_, work,
                                    [&](u32 step) { activations_.prefetch(0U, work.corner.column, step); });
  }

 private:
  BoxCorner box(const WorkTile& work, u32 step) const {
    return {0, step * (C.tile_k / 128 * F.map_rows()), work.corner.row / 16 + weights_.first_row};
  }

  void load_strips(const TileShare& share, const Stage& stage, const WorkTile& work, u32 step) const {
    const u32 to = stage.address + share.args.offset + share.first_row * kStripBytes<C, F>;
    if (share.args.peers == 1) {
      load_box(to, share.map, box(work, step), stage.full, share.args.l2_policy);
    } else {
      multicast_box(to, share.map, box(work, step), stage.full, share.peers, share.args.l2_policy);
    }
  }

  const TrimmedArguments& args_;
  TileShare weights_, second_weights_;
  TmaOperand<RightTile<C>> activations_;
};

}  // namespace warptune::gpu
