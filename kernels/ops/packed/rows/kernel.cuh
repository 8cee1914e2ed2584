// Copies packed e4m3 weights into rows of codes and f32 scales. Each warp takes one panel. A row's 128 inputs stay in
// the panel's order, which rounded activations have too.
#pragma once

#include "kernels/ops/packed/global_memory.cuh"
#include "kernels/ops/packed/panel.cuh"
#include "kernels/ops/packed/rows/arguments.h"

namespace warptune::gpu {

template <PanelFormat F>
void copy_weight_rows(const WeightRowsArguments& args) {
  const u32 lane = lane_index(), item = blockIdx.x * kWeightRowsWarps + warp_index();
  const u32 strip = args.panels.divide(item), number = item - strip * args.panels.value;
  wait_for_previous_kernel();
  if (item >= args.count) return;

  const GlobalMemory panel{args.first_panel + u64{item} * F.bytes};
  uint4 chunks[4];  // Each has 64 inputs of 8 outputs.
#pragma unroll
  for (u32 n = 0; n < 4; ++n) chunks[n] = panel.read<uint4>(512 * n + 16 * (lane ^ lane / 8));
#pragma unroll
  for (u32 n = 0; n < 4; ++n) {
    const u32 output = 16 * strip + 8 * (n / 2) + lane / 4;
    u8* row = args.codes + (u64{output} * args.panels.value + number) * 128;
    if (output < args.outputs) reinterpret_cast<uint4*>(row)[4 * (n % 2) + lane % 4] = chunks[n];
  }

  if (const u32 output = 16 * strip + lane; lane < 16 && output < args.outputs) {
    using Scale = ScaleOf<F>;
    const u32 place = F.shares_scales ? 0 : 2 * (lane % 8) + lane / 8;
    args.scales[u64{number} * args.scales_pitch + output] =
        scale_value(panel.read<Scale>(F.scales_offset + place * sizeof(Scale)));
  }
}

}  // namespace warptune::gpu
