// What the host passes to the kernel that multiplies strips of pixels. Shared by host and device code.
#pragma once

#include "kernels/mainloop/sm90/arguments.h"

namespace warptune::gpu {

constexpr u32 kStripColumns = 8;
constexpr u32 kStripOutputs = 64;
constexpr u32 kStripInputs = 64;
constexpr u32 kStripWeightBytes = kStripOutputs * kSlabRowBytes;
/// Two warpgroups that multiply, a warp that loads pixels, and one that loads weights.
constexpr u32 kStripThreads = 2 * 128 + 2 * 32;
constexpr u32 kMostStripPhases = 8;

/// The output's pixels from `origin` on, at every `step`. Axes are width, height and depth.
struct StripPhase {
  TensorMap output_map;  ///< A map of these pixels alone.
  u32 origin[3];
  u32 pixels[3];
  u32 lower[3];  ///< It wraps if negative.
  u32 taps[3];
  u32 first_tap;
};

struct StripArguments {
  TensorMap input_map;   ///< Channels, width, height, depth and image. A box is a strip with its border.
  TensorMap filter_map;  ///< A matrix for each tap.
  StripPhase phases[kMostStripPhases];
  u64 l2_policy;
  u32 phase_count;
  u32 step[3];
  u32 size[3];  ///< The size of an output image.
  u32 dilation[3];
  u32 depth_stride;
  u32 tap_steps[3];
  u32 input_blocks;  ///< The input channels, in blocks of kStripInputs.
  u32 row_bytes;     ///< The bytes in a row of a strip with its border.

  PipelineArguments pixel_pipeline;
  PipelineArguments weight_pipeline;
  u32 weights_offset;
  u32 weights_stay;  ///< All the weights fit in their pipeline, so they are loaded once.

  Nest strips;
  u32 strip_count;
  Divisor slabs;  ///< The output channels, in slabs of kStripOutputs.
  u32 workers;    ///< The blocks that work on each slab.
  EpilogueArguments epilogue;
};

}  // namespace warptune::gpu
