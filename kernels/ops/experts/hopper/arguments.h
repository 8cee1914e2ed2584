// What the host passes to the Hopper kernel for grouped products. Shared by host and device code.
#pragma once

#include "kernels/ops/experts/arguments.h"
#include "kernels/ops/packed/scaled/arguments.h"

namespace warptune::gpu {

enum class WeightKind { kDense, kPacked, kScaled };

constexpr u32 kTokenThreads = 128;
/// A consumer has two staging buffers, each for so many rows of 64 outputs.
constexpr u32 kStagedRows = 32;

/// Of the main loop's arguments it uses the pipeline, the operands' places, the tile counter and the epilogue.
struct HopperExpertsArguments : ScaledArguments {
  alignas(TensorMap) ExpertArguments grouped;
  u32 steps;
  u32 table_offset;
  u32 strips_between_experts[2];
};

}  // namespace warptune::gpu
