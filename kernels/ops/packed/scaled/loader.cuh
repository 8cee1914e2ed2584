// The stage loader for block-scaled 8-bit floats. The codes and the scales of a panel go to separate parts of a stage.
#pragma once

#include "kernels/mainloop/sm90/loader.cuh"
#include "kernels/ops/packed/scaled/arguments.h"

namespace warptune::gpu {

/// With kSwaps, the weights are the left operand.
template <HopperConfig C, bool kSwaps>
class ScaledLoader {
 public:
  ScaledLoader(const ScaledArguments& args, const ClusterPlace& place)
      : args_(args),
        weights_(kSwaps ? TileShare::left(args, place) : TileShare::right(args, place)),
        second_weights_(C.products > 1 ? TileShare::third(args, place, kSwaps) : weights_),
        tokens_(kSwaps ? TileShare::right(args, place) : TileShare::left(args, place)) {}

  u32 bytes(const WorkTile& work) const {
    return args_.pipeline.loaded_bytes - tokens_.trimmed_bytes(token_count(), first_token(work), 0);
  }

  void load(const Stage& stage, const WorkTile& work, u32 step) const {
    step += work.first_step;
    load_weights(weights_, 0, stage, work, step);
    if constexpr (C.products > 1) load_weights(second_weights_, 1, stage, work, step);
    tokens_.load_trimmed(kSwaps ? args_.right_edge_map : args_.left_edge_map, token_count(), stage, 0,
                         first_token(work), step);
    load_box(stage.address + args_.token_scales_offset, args_.token_scales_map,
             BoxCorner{first_token(work), step * kPanels, 0}, stage.full,
             (kSwaps ? args_.right : args_.left).l2_policy);
  }

  /// The kernel before is still writing the tokens.
  void prefetch(const WorkTile& work) const {
    for_steps_to_prefetch<C, kSwaps>(args_, work, [&](u32 step) {
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        prefetch_box(weights_.map, box(work, step, panel));
        if constexpr (C.products > 1) prefetch_box(second_weights_.map, box(work, step, panel));
      }
    });
  }

 private:
  static constexpr int kPanels = C.tile_k / 128;

  u32 token_count() const { return kSwaps ? args_.epilogue.columns : args_.epilogue.rows; }
  static u32 first_token(const WorkTile& work) { return kSwaps ? work.corner.column : work.corner.row; }
  static u32 first_strip(const WorkTile& work) { return (kSwaps ? work.corner.row : work.corner.column) / 16; }

  BoxCorner box(const WorkTile& work, u32 step, int panel) const {
    return {0, step * kPanels + panel, first_strip(work) + weights_.first_row};
  }

  void load_weights(const TileShare& share, int product, const Stage& stage, const WorkTile& work, u32 step) const {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      const u32 to = stage.address + share.args.offset + panel * share.args.slab_bytes + share.first_row * 16 * 128;
      if (share.args.peers == 1) {
        load_box(to, share.map, box(work, step, panel), stage.full, share.args.l2_policy);
      } else {
        multicast_box(to, share.map, box(work, step, panel), stage.full, share.peers, share.args.l2_policy);
      }
    }
    load_box(stage.address + args_.weight_scales_offsets[product], args_.weight_scales_maps[product],
             BoxCorner{0, step * kPanels, first_strip(work)}, stage.full, share.args.l2_policy);
  }

  const ScaledArguments& args_;
  TileShare weights_, second_weights_;
  TmaOperand<typename Conditional<kSwaps, RightTile<C>, LeftTile<C>>::Type> tokens_;
};

}  // namespace warptune::gpu
