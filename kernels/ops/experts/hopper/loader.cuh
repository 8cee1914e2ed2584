// Fills the stages of a grouped product. TMA loads the weights. It cannot gather, so a warpgroup copies the tokens.
#pragma once

#include "kernels/mainloop/sm90/loader.cuh"
#include "kernels/ops/experts/groups.cuh"
#include "kernels/ops/experts/hopper/arguments.h"

namespace warptune::gpu {

/// Starts the copies of one product's weights for one K step. One thread calls this. The blocks of a cluster take
/// turns to load a step for all of them.
template <class Config, HopperConfig C = Config::kHopper>
void load_weights(const HopperExpertsArguments& args, int product, const Stage& stage, const ExpertTile& tile,
                  u32 step) {
  constexpr u32 kCluster = Config::kCluster;
  if (step % kCluster != blockIdx.x % kCluster) return;
  const TensorMap& map = product == 0 ? args.left_map : args.third_map;
  const TmaOperandArguments& operand = product == 0 ? args.left : args.third;
  const auto load = [&](const TensorMap& from, u32 offset, BoxCorner corner) {
    if constexpr (kCluster == 1) {
      load_box(stage.address + offset, from, corner, stage.full, operand.l2_policy);
    } else {
      multicast_box(stage.address + offset, from, corner, stage.full, (1 << kCluster) - 1, operand.l2_policy);
    }
  };
  if constexpr (Config::kWeights == WeightKind::kDense) {
#pragma unroll
    for (u32 slab = 0; slab < LeftTile<C>::kSlabs; ++slab) {
      const u32 k = step * C.tile_k, along = slab * LeftTile<C>::kSlabWidth, expert = tile.expert * operand.batched;
      load(map, operand.offset + slab * operand.slab_bytes,
           C.left_k_major ? BoxCorner{k + along, tile.first_output, expert}
                          : BoxCorner{tile.first_output + along, k, expert});
    }
  } else {
    constexpr u32 kPanels = C.tile_k / 128;
    const u32 strip = tile.expert * args.strips_between_experts[product] + tile.first_output / 16;
    if constexpr (Config::kWeights == WeightKind::kPacked) {
      load(map, operand.offset, {0, step * kPanels * Config::kFormat.map_rows(), strip});
    } else {
#pragma unroll
      for (u32 panel = 0; panel < kPanels; ++panel)
        load(map, operand.offset + panel * operand.slab_bytes, {0, step * kPanels + panel, strip});
      load(args.weight_scales_maps[product], args.weight_scales_offsets[product], {0, step * kPanels, strip});
    }
  }
}

/// Eight threads copy the 128 bytes that a row has in a slab, and store them with TMA's swizzle. The rows that pad
/// a tile to a multiple of kGranule get zeros. Their sums are never stored, but zeros take less power to multiply.
template <HopperConfig C, int kGranule>
class TokenLoader {
 public:
  TokenLoader(const HopperExpertsArguments& args, const ExpertTile& tile)
      : args_(args), rows_((max(tile.rows, 1) + kGranule - 1) / kGranule * kGranule - own_row()) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const u32 row = tile.first_row + own_row() + pass * kRowsInPass;
      tokens_[pass] =
          static_cast<int>(own_row()) + pass * kRowsInPass < tile.rows ? token_of(args.grouped.tokens, row) : kNoToken;
    }
  }

  void load(const Stage& stage, u32 step) const {
    const Tokens& tokens = args_.grouped.tokens;
    const u32 piece = threadIdx.x % 8, pitch = static_cast<u32>(tokens.values.row_stride) * C.element_bytes;
#pragma unroll
    for (u32 slab = 0; slab < kSlabs; ++slab) {
      const u32 byte = (step * kSlabs + slab) * kSlabRowBytes + 16 * piece;
      const u8* from = static_cast<const u8*>(tokens.values.data) + byte;
      const u32 to = stage.address + args_.right.offset + (slab * C.tile_n + own_row()) * kSlabRowBytes +
                     16 * (piece ^ own_row() % 8);
      copy_rows<16>(to, kSlabRowBytes, from, pitch, byte < tokens.depth * C.element_bytes);
    }
    if constexpr (C.promotes) {
      const u32 panel = step * kSlabs + piece;
      if (piece < kSlabs) {
        copy_rows<4>(stage.address + args_.token_scales_offset + 4 * (piece * C.tile_n + own_row()), 4,
                     reinterpret_cast<const u8*>(tokens.scales + u64{panel} * tokens.scales_pitch), 4,
                     128 * panel < tokens.depth);
      }
    }
  }

 private:
  static constexpr int kRowsInPass = kTokenThreads / 8, kPasses = (C.tile_n + kRowsInPass - 1) / kRowsInPass;
  static constexpr u32 kSlabs = RightTile<C>::kSlabs;

  static u32 own_row() { return threadIdx.x % kTokenThreads / 8; }

  /// Writes zeros unless the source `exists`.
  template <int kBytes>
  void copy_rows(u32 to, u32 to_pitch, const u8* from, u32 from_pitch, bool exists) const {
    const u32 limit = exists ? kNoToken : 0;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (pass * kRowsInPass >= rows_) break;
      copy_async<kBytes>(to + pass * kRowsInPass * to_pitch, from + u64{tokens_[pass]} * from_pitch,
                         tokens_[pass] < limit);
    }
  }

  const HopperExpertsArguments& args_;
  int rows_;  ///< How many the padded tile has from this thread's first on.
  u32 tokens_[kPasses];
};

/// Counts as one of the barrier's arrivals, once this thread's copies so far are complete. As in CUTLASS's loop
/// for cp.async, no proxy fence stands between them and wgmma.
inline void arrive_after_copies(Mbarrier barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier.address) : "memory");
}

}  // namespace warptune::gpu
