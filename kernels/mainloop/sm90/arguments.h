// What the host passes to the Hopper kernel. Shared by host and device code.
//
// All that does not change the registers is here and not compiled in, so that one cubin serves many configurations.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

constexpr u32 kSlabRowBytes = 128;
constexpr u32 kStagingBufferBytes = 16 * kSlabRowBytes;
constexpr u32 kMaxStages = 16;
constexpr u32 kBarrierBytes = 512;
/// A dynamic schedule's ring of words, which ends the barriers' bytes.
constexpr u32 kTickets = 32, kTicketsOffset = kBarrierBytes - 4 * kTickets;

/// One operand's place in a stage, and this block's part in filling it.
struct TmaOperandArguments {
  u64 l2_policy;
  u32 batched;
  u32 offset;
  u32 slab_bytes;
  u32 peers;        ///< The ranks that need the same tile as rank 0, as bits. Each loads a share for all.
  u32 slab_rows;    ///< That all the peers load together.
  u32 share_rows;   ///< Of a slab.
  Divisor readers;  ///< The clusters of the first wave that read the same tiles. They prefetch steps in turn.
};

struct PipelineArguments {
  u32 stages;
  u32 stage_bytes;
  u32 loaded_bytes;  ///< Of a stage: rows that do not exist are not loaded.
  u32 barrier_offset;
};

struct StagingArguments {
  u32 offset;
  u32 buffers;       ///< For each warp: 1, 2 or 4.
  u32 slots_offset;  ///< For the epilogue's operands.
};

struct HopperArguments {
  TensorMap left_map;
  TensorMap right_map;
  TensorMap third_map;  ///< The second weights of a pair of products.
  TensorMap output_map;
  TensorMap output_tail_map;  ///< For the narrower patch that ends a tile.
  TmaOperandArguments left;
  TmaOperandArguments right;
  TmaOperandArguments third;
  PipelineArguments pipeline;
  StagingArguments staging;
  u32 prefetch_steps;  ///< How much of its first tile a block wants in L2 before it starts.
  u32 handoff_steps;   ///< The next kernel may start when this many steps are left to load.
  ScheduleArguments schedule;
  EpilogueArguments epilogue;
};

/// For a product of two matrices.
struct TrimmedArguments {
  HopperArguments product;
  TensorMap left_edge_map;  ///< For the share that holds the last rows, if it is not full.
  TensorMap right_edge_map;
};

/// How a tile reaches global memory.
enum class StorePath {
  kDirect,      ///< From registers, at any strides.
  kRows,        ///< Through shared memory, for contiguous rows at any alignment.
  kPieces,      ///< The same in pieces of 16 bytes, for rows that have no one stride.
  kTma,         ///< For rows that start and end on 16 bytes: TMA writes no smaller piece.
  kTmaColumns,  ///< The same for columns of 16-bit elements.
};

}  // namespace warptune::gpu
