// TMA's im2col mode: one tap of a run of pixels, which wraps from row to row and from image to image.
#pragma once

#include "kernels/ptx/mbarrier.cuh"

namespace warptune::gpu {

/// Axes are innermost first.
template <int kRank>
struct WindowCorner {
  u32 channel;
  i32 pixel[kRank];  ///< Where the first window starts.
  u32 image;
  u16 tap[kRank];  ///< The offset within each window.
};

// The instruction names as many coordinates as the tensor has dimensions, so each rank has its own text.
#define WARPTUNE_IM2COL(dimensions, coordinates, offsets, modifier, mask)                                         \
  asm volatile("cp.async.bulk.tensor." dimensions                                                                 \
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes" modifier                             \
               ".L2::cache_hint [%0], [%1, {%5," coordinates ",%6}], [%2], {" offsets "}" mask ", %4;" ::"r"(to), \
               "l"(&map), "r"(done.address), "h"(blocks), "l"(policy), "r"(at.channel), "r"(at.image),            \
               "r"(at.pixel[0]), "r"(at.pixel[1 % kRank]), "r"(at.pixel[2 % kRank]), "h"(at.tap[0]),              \
               "h"(at.tap[1 % kRank]), "h"(at.tap[2 % kRank])                                                     \
               : "memory")
#define WARPTUNE_IM2COL_OF_RANK(modifier, mask)                                        \
  if constexpr (kRank == 1) WARPTUNE_IM2COL("3d", "%7", "%10", modifier, mask);        \
  if constexpr (kRank == 2) WARPTUNE_IM2COL("4d", "%7,%8", "%10,%11", modifier, mask); \
  if constexpr (kRank == 3) WARPTUNE_IM2COL("5d", "%7,%8,%9", "%10,%11,%12", modifier, mask)

template <int kRank>
void load_im2col(u32 to, const TensorMap& map, const WindowCorner<kRank>& at, Mbarrier done, u64 policy) {
  const u16 blocks = 0;
  WARPTUNE_IM2COL_OF_RANK("", "");
}

template <int kRank>
void multicast_im2col(u32 to, const TensorMap& map, const WindowCorner<kRank>& at, Mbarrier done, u16 blocks,
                      u64 policy) {
  WARPTUNE_IM2COL_OF_RANK(".multicast::cluster", ", %3");
}

#undef WARPTUNE_IM2COL_OF_RANK
#undef WARPTUNE_IM2COL

}  // namespace warptune::gpu
