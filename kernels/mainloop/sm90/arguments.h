// What the host passes to the Hopper kernel. Shared by host and device code.
//
// Whatever does not change the registers is an argument and not in config.h, so one cubin serves many configurations.
#pragma once

#include "kernels/mainloop/arguments.h"
#include "kernels/mainloop/sm90/shared_memory.h"

namespace warptune::gpu {

/// One operand's place in a stage. The blocks of a cluster that need the same tile are peers: each loads a share of
/// every slab's rows, and multicasts it to the others.
struct TmaOperandArguments {
  u64 l2_policy;
  u32 batched;
  u32 offset;
  u32 slab_bytes;
  u32 peers;        ///< A bit for each block that is a peer of rank 0.
  u32 slab_rows;    ///< The rows of a slab that all peers together load.
  u32 share_rows;   ///< The rows of a slab that one peer loads.
  Divisor readers;  ///< The clusters of the first wave that read the same tiles. They prefetch steps in turn.
};

struct PipelineArguments {
  u32 stages;
  u32 stage_bytes;
  u32 loaded_bytes;  ///< What TMA writes into a stage. Rows that do not exist are not loaded.
  u32 control_offset;
};

struct StagingArguments {
  u32 offset;        ///< Where the output staging buffers start.
  u32 buffers;       ///< Each warp has 1, 2 or 4.
  u32 slots_offset;  ///< Where the slots for the epilogue's operands start.
};

/// A kernel that needs more arguments derives its own from these. The first read of each 64 bytes takes a hundred
/// clocks, so those that the producer needs for its first load stand together.
struct HopperArguments {
  TensorMap left_map;
  TensorMap right_map;
  TensorMap third_map;  ///< The second weights of a pair of products.
  TensorMap output_map;
  TensorMap output_tail_map;  ///< The map for a last patch that is narrower than the others.
  TmaOperandArguments left;
  TmaOperandArguments right;
  PipelineArguments pipeline;
  u32 prefetch_steps;  ///< A block prefetches this many steps of its first tile into L2.
  u32 handoff_steps;   ///< The next kernel may start when this many steps are left to load.
  SchedulerArguments scheduler;
  EpilogueArguments epilogue;
  StagingArguments staging;
  TmaOperandArguments third;
};

/// The arguments of a plain GEMM. An edge map loads the share that has an operand's last rows, if it is not full.
struct TrimmedArguments : HopperArguments {
  TensorMap left_edge_map;
  TensorMap right_edge_map;
};

}  // namespace warptune::gpu
