// A correlation with a stride of 1, as 64 outputs by a strip of pixels that is 8 wide.
//
// A strip is loaded once with its border for each block of inputs. wgmma takes its right operand in groups of 8 rows at
// any pitch, so every tap multiplies the same strip from another first pixel on, and nothing of the border is computed.
// Two warpgroups take strips in turn: one multiplies while the other stores.
#pragma once

#include "kernels/mainloop/sm90/pipeline.cuh"
#include "kernels/ops/conv/channel_operands.cuh"
#include "kernels/ops/conv/strips/arguments.h"
#include "kernels/ptx/tma.cuh"
#include "kernels/ptx/wgmma.cuh"

namespace warptune::gpu {

/// Every role walks the block's work in this order.
template <class C>
class StripWalk {
 public:
  explicit StripWalk(const StripArguments& args)
      : args_(args),
        worker_(args.slabs.divide(blockIdx.x)),
        first_output_((blockIdx.x - worker_ * args.slabs.value) * kStripOutputs) {}

  u32 first_output() const { return first_output_; }

  /// Calls visit(phase, its first pixel in the strip). With `only_first`, it stops after one strip.
  template <class Visit>
  void for_each_strip(bool only_first, Visit visit) const {
#pragma unroll 1
    for (u32 strip = worker_; strip < args_.strip_count; strip += args_.workers) {
      Digits corner = args_.strips.split(strip);
      corner.of[0] *= kStripColumns;
      corner.of[1] *= C::kTileP;
#pragma unroll 1
      for (u32 phase = 0; phase < args_.phase_count; ++phase) visit(args_.phases[phase], corner);
      if (only_first) break;
    }
  }

  /// Calls visit(tap along the depth, first input) for each load of the strip.
  template <class Visit>
  void for_each_load(const StripPhase& phase, Visit visit) const {
#pragma unroll 1
    for (u32 t = 0; t < phase.taps[2]; ++t) {
#pragma unroll 1
      for (u32 block = 0; block < args_.input_blocks; ++block) visit(t, block * kStripInputs);
    }
  }

  /// Calls visit(r, s) for each tap that multiplies a load.
  template <class Visit>
  static void for_each_tap(const StripPhase& phase, Visit visit) {
#pragma unroll 1
    for (u32 r = 0; r < phase.taps[1]; ++r) {
#pragma unroll 1
      for (u32 s = 0; s < phase.taps[0]; ++s) visit(r, s);
    }
  }

 private:
  const StripArguments& args_;
  u32 worker_;
  u32 first_output_;
};

template <class C>
void load_strips(const StripArguments& args, Pipeline& pipeline) {
  const StripWalk<C> walk(args);
  const auto box = [&](const StripPhase& phase, const Digits& corner, u32 t, u32 input) {
    const u32 depth = phase.lower[2] + corner.of[2] * args.depth_stride + t * args.dilation[2];
    return DeepBoxCorner{input, phase.lower[0] + corner.of[0], {phase.lower[1] + corner.of[1], depth, corner.of[3]}};
  };
  walk.for_each_strip(true, [&](const StripPhase& phase, const Digits& corner) {
    if (&phase == args.phases) prefetch_box(args.input_map, box(phase, corner, 0, 0));
    prefetch_map(phase.output_map);
  });
  wait_for_previous_kernel();
  let_next_kernel_start();
  bool is_first = true;
  walk.for_each_strip(false, [&](const StripPhase& phase, const Digits& corner) {
    walk.for_each_load(phase, [&](u32 t, u32 input) {
      const Stage stage = pipeline.wait_empty();
      load_box(stage.address, args.input_map, box(phase, corner, t, input), stage.full, args.l2_policy);
      if (is_first) stage.full.wait(0);  // The later strips would hold up the first weights.
      is_first = false;
    });
  });
}

template <class C>
void load_strip_weights(const StripArguments& args, Pipeline& pipeline) {
  const StripWalk<C> walk(args);
  prefetch_map(args.filter_map);
  wait_for_previous_kernel();
  walk.for_each_strip(args.weights_stay, [&](const StripPhase& phase, const Digits&) {
    walk.for_each_load(phase, [&](u32 t, u32 input) {
      walk.for_each_tap(phase, [&](u32 r, u32 s) {
        const u32 tap = phase.first_tap + s * args.tap_steps[0] + r * args.tap_steps[1] + t * args.tap_steps[2];
        const BoxCorner at =
            C::kFilterKMajor ? BoxCorner{input, walk.first_output(), tap} : BoxCorner{walk.first_output(), input, tap};
        const Stage stage = pipeline.wait_empty();
        load_box(stage.address + args.weights_offset, args.filter_map, at, stage.full, args.l2_policy);
      });
    });
  });
}

/// A lane holds two outputs that lie 8 apart, for two neighbouring pixels of each of the strip's rows.
template <class C, class EpilogueOp>
class StripWarp {
 public:
  StripWarp(const StripArguments& args, u32 warp)
      : args_(args),
        walk_(args),
        warp_(warp),
        own_output_(walk_.first_output() + warp % 4 * 16 + lane_index() / 4),
        epilogues_{{args.epilogue, own_output_}, {args.epilogue, own_output_ + 8}} {}

  /// Returns the last load's stage, which it has not released. It calls `issued` once every product is under way.
  template <class Issued>
  Stage multiply(const StripPhase& phase, Pipeline& pixel_pipeline, Pipeline& weight_pipeline, Issued issued) {
    Stage pixels, last_pixels, last_weights;
    bool has_begun = false;
    walk_.for_each_load(phase, [&](u32, u32) {
      last_pixels = pixels;
      pixels = pixel_pipeline.wait_full();
      walk_.for_each_tap(phase, [&](u32 r, u32 s) {
        const Stage weights = weight_pipeline.wait_full();
        const u32 shift = r * args_.dilation[1] * args_.row_bytes + s * args_.dilation[0] * kSlabRowBytes;
        start(weights.address + args_.weights_offset, pixels.address + shift, has_begun);
        wgmma_wait<1>();  // This tap runs on, and the one before is done with its stages.
        if (has_begun) weight_pipeline.release(last_weights);
        if (has_begun && r + s == 0) pixel_pipeline.release(last_pixels);
        last_weights = weights;
        has_begun = true;
      });
    });
    issued();
    wgmma_wait<0>();
    pin(acc_);
    weight_pipeline.release(last_weights);
    return pixels;
  }

  /// The whole warpgroup calls this. The output passes through `buffer`, which is free again on return.
  void store(const StripPhase& phase, const Digits& corner, u32 buffer) const {
    if (corner.of[0] >= phase.pixels[0] || corner.of[1] >= phase.pixels[1] || corner.of[2] >= phase.pixels[2]) return;
    u32 pairs[2 * C::kTileP];
#pragma unroll
    for (int n = 0; n < 2 * C::kTileP; ++n) {
      const auto value = [&](int e) {
        const Corner place = {0, row_of(phase, corner, n / 2, lane_index() % 4 * 2 + e),
                              min(own_output_ + n % 2 * 8, args_.epilogue.columns - 1)};
        return epilogues_[n % 2].value(place, 0, acc_[2 * n + e]);
      };
      pairs[n] = narrow<typename EpilogueOp::Output>(value(0), value(1)).bits;
    }

    sync_warpgroup(warp_ / 4);  // The others have read the pixels that lie there.
    const u32 lane = lane_index(), byte = warp_ % 4 * 32 + lane / 8 % 2 * 16;
    const u32 own = buffer + (lane / 16 * kStripColumns + lane % 8) * kSlabRowBytes + (byte ^ lane % 8 * 16);
#pragma unroll
    for (int p = 0; p < C::kTileP; p += 2) {
      store_matrices<true>(own + p * kStripColumns * kSlabRowBytes, pairs[2 * p], pairs[2 * p + 1], pairs[2 * p + 2],
                           pairs[2 * p + 3]);
    }
    fence_for_tma();
    sync_warpgroup(warp_ / 4);
    if (warp_ % 4 == 0 && elect_one()) {
      const DeepBoxCorner at = {walk_.first_output(), corner.of[0], {corner.of[1], corner.of[2], corner.of[3]}};
      store_box(phase.output_map, at, buffer);
      wait_for_store_sources<0>();
    }
    __syncwarp();
  }

 private:
  void start(u32 weights, u32 first_pixel, bool accumulate) {
    const MatrixDescriptor left(weights, C::kFilterKMajor ? 16 : kStripWeightBytes), right(first_pixel, 16);
    wgmma_fence();
#pragma unroll
    for (int slice = 0; slice < kStripInputs / 16; ++slice) {
      C::wgmma(acc_, left.at(slice * (C::kFilterKMajor ? 32 : 16 * kSlabRowBytes)),
               right.at(32 * slice, args_.row_bytes), accumulate || slice > 0);
    }
    wgmma_commit();
  }

  /// A pixel's row in the output as a matrix. A pixel that does not exist gets the row of the phase's last.
  u32 row_of(const StripPhase& phase, const Digits& corner, u32 p, u32 q) const {
    const auto along = [&](int axis, u32 more) {
      return phase.origin[axis] + min(corner.of[axis] + more, phase.pixels[axis] - 1) * args_.step[axis];
    };
    return ((corner.of[3] * args_.size[2] + along(2, 0)) * args_.size[1] + along(1, p)) * args_.size[0] + along(0, q);
  }

  const StripArguments& args_;
  StripWalk<C> walk_;
  u32 warp_;
  u32 own_output_;
  ChannelEpilogue<EpilogueOp, 1> epilogues_[2];
  f32 acc_[4 * C::kTileP] = {};  ///< Left undefined, they make CUDA 12 serialize the products.
};

template <class C, class EpilogueOp>
void multiply_strips(const StripArguments& args, Pipeline& pixel_pipeline, Pipeline& weight_pipeline, u32 warp) {
  wait_for_previous_kernel();
  StripWarp<C, EpilogueOp> own(args, warp);
  const u32 group = warp / 4;
  u32 turn = 0;
  StripWalk<C>(args).for_each_strip(false, [&](const StripPhase& phase, const Digits& corner) {
    if (args.weights_stay && &phase == args.phases) weight_pipeline.rewind();
    if (turn % 2 == group) {
      if (turn > 0) pixel_pipeline.wait_for_turn(group, (turn - 1) / 2);
      const Stage last =
          own.multiply(phase, pixel_pipeline, weight_pipeline, [&] { pixel_pipeline.pass_turn_to(group ^ 1); });
      own.store(phase, corner, last.address);
      pixel_pipeline.release(last);
    } else {
      const u32 loads = phase.taps[2] * args.input_blocks;
      pixel_pipeline.skip(loads);
      weight_pipeline.skip(loads * phase.taps[1] * phase.taps[0]);
    }
    ++turn;
  });
}

template <class C, class EpilogueOp>
void hopper_strips(const StripArguments& args) {
  Pipeline pixel_pipeline(args.pixel_pipeline, 1, 4), weight_pipeline(args.weight_pipeline, 1, 4);
  pixel_pipeline.await_barriers();  // It serves both.
  const u32 warp = warp_index();
  if (warp < 8) {
    multiply_strips<C, EpilogueOp>(args, pixel_pipeline, weight_pipeline, warp);
  } else if (elect_one()) {
    if (warp == 8) load_strips<C>(args, pixel_pipeline);
    if (warp == 9) load_strip_weights<C>(args, weight_pipeline);
  }
}

}  // namespace warptune::gpu
