// The tensor memory accelerator: copies of whole boxes between global and shared memory. One thread issues each.
#pragma once

#include "kernels/ptx/mbarrier.cuh"

namespace warptune::gpu {

/// A box's corner, in elements, innermost first.
struct BoxCorner {
  u32 x, y, z;
};

inline void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }

/// Brings a box into L2. That is safe while another kernel writes it, since L2 is where those writes go.
inline void prefetch_box(const TensorMap& map, BoxCorner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1,%2,%3}];" ::"l"(&map), "r"(at.x), "r"(at.y),
               "r"(at.z));
}

inline void load_box(u32 to, const TensorMap& map, BoxCorner at, Mbarrier done, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2,%3,%4}], [%5], %6;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(done.address), "l"(policy)
      : "memory");
}

/// Writes the same place, and signals the same barrier, in every block whose rank is a bit of `blocks`.
inline void multicast_box(u32 to, const TensorMap& map, BoxCorner at, Mbarrier done, u16 blocks, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%2,%3,%4}], [%5], %6, %7;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(done.address), "h"(blocks), "l"(policy)
      : "memory");
}

/// The same three for a tensor of five dimensions.
struct DeepBoxCorner {
  u32 x, y, outer[3];
};

inline void prefetch_box(const TensorMap& map, DeepBoxCorner at) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1,%2,%3,%4,%5}];" ::"l"(&map), "r"(at.x), "r"(at.y),
               "r"(at.outer[0]), "r"(at.outer[1]), "r"(at.outer[2]));
}

inline void load_box(u32 to, const TensorMap& map, DeepBoxCorner at, Mbarrier done, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2,%3,%4,%5,%6}], [%7], %8;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.outer[0]), "r"(at.outer[1]), "r"(at.outer[2]), "r"(done.address),
      "l"(policy)
      : "memory");
}

inline void multicast_box(u32 to, const TensorMap& map, DeepBoxCorner at, Mbarrier done, u16 blocks, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%2,%3,%4,%5,%6}], [%7], %8, %9;" ::"r"(to),
      "l"(&map), "r"(at.x), "r"(at.y), "r"(at.outer[0]), "r"(at.outer[1]), "r"(at.outer[2]), "r"(done.address),
      "h"(blocks), "l"(policy)
      : "memory");
}

/// Every thread that wrote shared memory calls this before a store_box reads it.
inline void fence_for_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

inline void store_box(const TensorMap& map, BoxCorner at, u32 from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1,%2,%3}], [%4];" ::"l"(&map), "r"(at.x),
               "r"(at.y), "r"(at.z), "r"(from)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

inline void store_box(const TensorMap& map, DeepBoxCorner at, u32 from) {
  asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%1,%2,%3,%4,%5}], [%6];" ::"l"(&map),
               "r"(at.x), "r"(at.y), "r"(at.outer[0]), "r"(at.outer[1]), "r"(at.outer[2]), "r"(from)
               : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// Returns once all but this thread's newest kPending stores have read their source.
template <int kPending>
void wait_for_store_sources() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

}  // namespace warptune::gpu
