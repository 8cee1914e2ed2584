#pragma once

#include "kernels/ptx/integers.h"

namespace warptune::gpu {

/// A barrier in shared memory. A phase ends when all its arrivals, and all the bytes announced to it, are in.
struct Mbarrier {
  static constexpr u32 kBytes = 8;
  u32 address;

  void init(u32 arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  void arrive() const { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory"); }

  void arrive_and_expect(u32 bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }

  /// Arrives at the barrier with the same address in a block of the cluster. It publishes no data.
  void arrive_in(u32 rank) const {
    asm volatile(
        "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [remote]; "
        "}" ::"r"(address),
        "r"(rank)
        : "memory");
  }

  /// Returns once the phase of this parity is over. On a new barrier, waiting for parity 1 returns at once.
  void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred over; again: mbarrier.try_wait.parity.shared::cta.b64 over, [%0], %1; @!over bra again; }" ::"r"(
            address),
        "r"(parity)
        : "memory");
  }
};

inline void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

}  // namespace warptune::gpu
