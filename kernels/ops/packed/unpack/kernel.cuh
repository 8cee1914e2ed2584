// Unpacks weights into a dense matrix. Each warp takes one panel, and writes its rows whole by way of shared memory.
#pragma once

#include "kernels/ops/packed/global_memory.cuh"
#include "kernels/ops/packed/panel.cuh"
#include "kernels/ops/packed/unpack/arguments.h"

namespace warptune::gpu {

template <class T, PanelFormat F>
void unpack(const UnpackArguments& args) {
  __shared__ __align__(16) u32 tiles[kUnpackWarps][16][64 + 4];
  const u32 warp = warp_index(), lane = lane_index(), item = blockIdx.x * kUnpackWarps + warp;
  const u32 strip = args.panels.divide(item), number = item - strip * args.panels.value;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (item >= args.count) return;

  Panel<F> panel;
  panel.load(GlobalMemory{args.first_panel + strip * args.strip_bytes + u64{number} * F.bytes});
#pragma unroll
  for (int slice = 0; slice < 8; ++slice) {
    u32 fragment[4];
    panel.template unpack<T>(fragment, slice);
#pragma unroll
    for (int n = 0; n < 4; ++n) tiles[warp][lane / 4 + n % 2 * 8][8 * slice + n / 2 * 4 + lane % 4] = fragment[n];
  }
  __syncwarp();
#pragma unroll
  for (u32 row = lane / 16; row < 16; row += 2) {
    u16* to = args.weights + ((u64{strip} * 16 + row) * args.panels.value + number) * 128;
    reinterpret_cast<uint4*>(to)[lane % 16] = reinterpret_cast<const uint4*>(tiles[warp][row])[lane % 16];
  }
}

}  // namespace warptune::gpu
