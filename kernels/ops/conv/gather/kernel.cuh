// Gathers rows of a table into a dense tensor. An index that selects no row gives zeros.
#pragma once

#include "kernels/epilogue/table.cuh"
#include "kernels/ops/conv/gather/arguments.h"
#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// T is an unsigned integer of the element's size. Each vector of kVector channels must be contiguous and aligned.
template <class T, int kVector>
void gather(const GatherArguments& args) {
  struct alignas(kVector * sizeof(T)) Vector {
    T values[kVector];
  };
  const WindowView& view = args.from;
  const u32 thread = blockIdx.x * kGatherThreads + threadIdx.x;
  const u32 first = args.vectors.divide(thread), channel = (thread - first * args.vectors.value) * kVector;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (first >= args.pixel_step) return;

  i64 rows[kGatherPixels];
#pragma unroll
  for (u32 n = 0; n < kGatherPixels; ++n) {
    const u32 pixel = min(first + n * args.pixel_step, args.pixels - 1);
    rows[n] = row_offset(view.table, view.outer.split(pixel).dot(view.outer_steps));
  }
  Vector vectors[kGatherPixels] = {};
  const T* from = static_cast<const T*>(view.data) + channel * view.inner_steps[0];
#pragma unroll
  for (u32 n = 0; n < kGatherPixels; ++n) {
    if (rows[n] >= 0) vectors[n] = *reinterpret_cast<const Vector*>(from + rows[n]);
  }
#pragma unroll
  for (u32 n = 0; n < kGatherPixels; ++n) {
    const u32 pixel = first + n * args.pixel_step;
    if (pixel < args.pixels)
      *reinterpret_cast<Vector*>(static_cast<T*>(args.to) + pixel * args.pitch + channel) = vectors[n];
  }
}

}  // namespace warptune::gpu
