// A correlation of groups of 8, 16 or 32 channels, with mma.sync. A warp computes 16 output channels of a piece that is
// up to 16 pixels wide. It goes down the input's rows, so that each read of shared memory serves every row of the
// filter.
//
// In each mma.sync, the rows are the pixels of one output row, and the columns are an n-tile of 8 output channels.
#pragma once

#include "kernels/ops/conv/fragment.cuh"
#include "kernels/ops/conv/ring/pipeline.cuh"
#include "kernels/ptx/mma_sync.cuh"

namespace warptune::gpu {

/// A lane's accumulators for one output row: a LaneFragment for each of the warp's two n-tiles.
using GroupedAccumulators = f32[2][4];

/// The layout in which a warp stores its 16 channels. Each lane has four adjacent ones, so the four lanes of a pixel
/// write whole 32-byte sectors. Even lanes store the first n-tile, and odd lanes the second.
struct GroupedStoreLayout {
  /// The n-tile that a lane stores, and the first of its four channels in that n-tile.
  static u32 n_tile(u32 lane) { return lane % 2; }
  static u32 channel_in_n_tile(u32 lane) { return (lane & 2) * 2; }

  /// Converts the upper or lower half of the accumulators, by an exchange with the neighbouring lane.
  static void exchange(f32 (&channels)[4], const GroupedAccumulators& accumulators, int half, u32 lane) {
    const bool is_odd = lane % 2 == 1;
#pragma unroll
    for (int e = 0; e < 2; ++e) {
      const f32 first = accumulators[0][LaneFragment::index(half, e)];
      const f32 second = accumulators[1][LaneFragment::index(half, e)];
      const f32 received = __shfl_xor_sync(~0U, is_odd ? first : second, 1);
      channels[e] = is_odd ? received : first;
      channels[2 + e] = is_odd ? second : received;
    }
  }
};

template <class C>
class GroupedWarp {
  using Piece = TilePiece<C>;
  using Stage = StageLayout<C>;

 public:
  /// Loads the weights of the 16 channels from `first_output` on into registers, as right operands.
  GroupedWarp(const TilePipelineArguments& args, u32 first_output) {
    const WindowView& filter = args.filter;
#pragma unroll
    for (int n_tile = 0; n_tile < 2; ++n_tile) {
      const u32 output = min(first_output + 8 * n_tile + LaneFragment::row(), args.epilogue.columns - 1);
      const u16* from = static_cast<const u16*>(filter.data) + output / C::kGroupChannels * filter.batch_stride +
                        output % C::kGroupChannels * filter.outer_steps[3] +
                        LaneFragment::column() * filter.inner_steps[0];
#pragma unroll
      for (u32 n = 0; n < kTaps * kChunks; ++n) {
        const u32 tap = n / kChunks, chunk = n % kChunks;
        const u16* pair = from + filter_position<C>(tap, 8 * chunk).dot(filter.inner_steps);
        weights_[n_tile][tap][chunk] = C::kFilterIsAligned ? *reinterpret_cast<const u32*>(pair)
                                                           : pair[0] | u32{pair[filter.inner_steps[0]]} << 16;
      }
    }
  }

  /// `input` is the address that this lane passes to ldmatrix, for the piece's first row and the filter's first tap.
  /// It calls store(p, accumulators) for each output row as soon as that row is complete.
  template <class Store>
  void correlate(u32 input, Store store) const {
    GroupedAccumulators accumulators[C::kPieceP] = {};
#pragma unroll
    for (int y = 0; y < Piece::kInputHeight; ++y) {
#pragma unroll
      for (int n = 0; n < C::kTapsQ * kSteps; ++n) {
        const int s = n / kSteps, step = n % kSteps;
        u32 inputs[4];
        load_matrices<false>(inputs, input + Stage::pixel_offset(y, s * C::kDilationQ) + 32 * step);
#pragma unroll
        for (int r = 0; r < C::kTapsP; ++r) {
          if (const int p = Piece::output_row(y, r); p >= 0) multiply(accumulators[p], inputs, r * C::kTapsQ + s, step);
        }
      }
      if (const int p = Piece::output_row(y, C::kTapsP - 1); p >= 0) store(p, accumulators[p]);
    }
  }

 private:
  static constexpr int kTaps = C::kTapsP * C::kTapsQ;
  /// A group's input channels are cut into chunks of 8, and one K step loads two chunks.
  static constexpr int kChunks = C::kGroupChannels / 8, kSteps = (kChunks + 1) / 2;

  void multiply(GroupedAccumulators& accumulators, const u32 (&inputs)[4], int tap, int step) const {
#pragma unroll
    for (int n_tile = 0; n_tile < 2; ++n_tile) {
      const u32* weights = weights_[n_tile][tap] + 2 * step;
      if constexpr (kChunks == 1) {  // Each n-tile is a whole group, and reads only its half of the inputs.
        mma_half_depth<typename C::Element>(accumulators[n_tile], inputs[2 * n_tile], inputs[2 * n_tile + 1],
                                            weights[0]);
      } else {
        mma<typename C::Element>(accumulators[n_tile], inputs, weights[0], weights[1]);
      }
    }
  }

  u32 weights_[2][kTaps][kChunks];
};

template <class C, class EpilogueOp>
void hopper_grouped(const TilePipelineArguments& args) {
  using Stage = StageLayout<C>;
  constexpr u32 kWarpsPerPiece = C::kSlab / 16;
  const TilePipeline<C> pipeline(args);
  const u32 lane = lane_index(), index = warp_index(), channel = index % kWarpsPerPiece * 16,
            piece = index / kWarpsPerPiece;
  const u32 top = piece / TilePiece<C>::kAcross * C::kPieceP, left = piece % TilePiece<C>::kAcross * C::kPieceQ;
  // Lanes past the piece's width load its last pixel again. The warp's inputs start where its group does.
  const u32 input_offset =
      (top * C::kStrideP * Stage::kWidth + (left + min(LdmatrixLane::row(lane), C::kPieceQ - 1)) * C::kStrideQ) *
          Stage::kPixelBytes +
      2 * (channel - channel % max(C::kGroupChannels, 16)) + LdmatrixLane::byte(lane);
  const u32 output = pipeline.first_output() + channel + GroupedStoreLayout::n_tile(lane) * 8 +
                     GroupedStoreLayout::channel_in_n_tile(lane);
  const ChannelEpilogue<EpilogueOp, 4> epilogue(args.epilogue, output);
  const GroupedWarp<C> warp(args, pipeline.first_output() + channel);

  pipeline.for_each_tile([&](u32 stage, const OutputTile& tile) {
    if (!tile.has(top, left)) return;
    warp.correlate(stage + input_offset, [&](int p, const GroupedAccumulators& accumulators) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        f32 channels[4];
        GroupedStoreLayout::exchange(channels, accumulators, half, lane);
        const u32 q = LaneFragment::row(half, lane);
        if (q < C::kPieceQ && tile.has(top + p, left + q) && output < args.epilogue.columns)
          store_pixel<EpilogueOp, C::kStoresVectors>(epilogue, tile.at(top + p, left + q, output), channels);
      }
    });
  });
}

}  // namespace warptune::gpu
