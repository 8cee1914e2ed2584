// The shared memory of the Hopper main loop. Shared by host and device code.
//
//   | pipeline stages | output staging buffers | slots for the epilogue's operands | padding | control block |
//
// A stage holds the left operand's tile and then the right's. The sizes that a configuration decides are declared in
// space.cc, and reach the kernel as offsets in its arguments. The sizes that never change are here.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

/// A tile is stored in slabs, whose rows are as long as the swizzle.
constexpr u32 kSlabRowBytes = 128;
constexpr u32 kStagingBufferBytes = 16 * kSlabRowBytes;

// The control block has a full and an empty barrier for each stage, a barrier for each ping-pong consumer, and the
// dynamic scheduler's queue of tile numbers.
constexpr u32 kControlBytes = 512, kMaxStages = 16, kTileQueueLength = 32;
constexpr u32 kFirstEmptyBarrier = kMaxStages, kFirstTurnBarrier = 2 * kMaxStages;
constexpr u32 kTileQueueOffset = kControlBytes - sizeof(u32) * kTileQueueLength;
static_assert((kFirstTurnBarrier + 2) * sizeof(u64) <= kTileQueueOffset, "the barriers reach into the tile queue");

}  // namespace warptune::gpu
