// Where a thread is, and how it meets other threads, blocks and kernels.
#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

inline u32 lane_index() { return threadIdx.x % 32; }

/// The shuffle tells the compiler that all lanes agree, so that what follows from it lives in uniform registers.
inline u32 warp_index() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }

/// Holds the thread until the kernel before has ended. It must come before the first global read or write.
inline void wait_for_previous_kernel() {
#if WARPTUNE_ARCHITECTURE >= 90
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The next kernel may be placed on the GPU once one thread of every block has called this. It affects timing only.
inline void let_next_kernel_start() {
#if WARPTUNE_ARCHITECTURE >= 90
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

#if WARPTUNE_ARCHITECTURE >= 90

/// True in one lane of a converged warp, and always the same one.
inline bool elect_one() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

/// A barrier for the whole block. Unlike __syncthreads(), its warps may reach it in different places of the code.
inline void sync_block() { asm volatile("barrier.sync 0;" ::: "memory"); }

/// A barrier for the 128 threads of one of the block's warpgroups.
inline void sync_warpgroup(u32 group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

/// Orders nothing but barrier initialization, which has its own fence.
inline void sync_cluster_relaxed() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

template <int kRegisters>
void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
void claim_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

#endif

}  // namespace warptune::gpu
