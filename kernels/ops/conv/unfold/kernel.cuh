// An explicit im2col: writes a WindowView out as a dense matrix. The convolution's padding becomes zeros, and each row
// is padded with zeros to whole 16-byte vectors.
#pragma once

#include "kernels/ops/conv/unfold/arguments.h"
#include "kernels/ptx/grid.cuh"

namespace warptune::gpu {

/// T is an unsigned integer of the element's size. A thread copies the same columns of several rows.
/// kPaddedAxes has a bit for each axis along which a window can reach outside the tensor.
template <class T, int kPaddedAxes>
void unfold(const UnfoldArguments& args) {
  constexpr u32 kCount = 16 / sizeof(T);
  struct alignas(16) Vector {
    T values[kCount];
  };
  const WindowView& view = args.from;
  const u32 thread = blockIdx.x * kUnfoldThreads + threadIdx.x;
  const u32 first_row = args.vectors.divide(thread), vector = thread - first_row * args.vectors.value;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (first_row >= args.row_step) return;

  const T* columns[kCount];
  u32 tap_coordinates[kCount][3];
#pragma unroll
  for (u32 e = 0; e < kCount; ++e) {
    const Digits inner = view.inner.split(min(vector * kCount + e, args.columns - 1));
    columns[e] = static_cast<const T*>(view.data) + inner.dot(view.inner_steps);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis)
      tap_coordinates[e][axis] = view.bounds[axis].lower + inner.of[axis + 1] * view.bounds[axis].dilation;
  }
  const u32 valid = args.columns - vector * kCount;

#pragma unroll 2
  for (u32 row = first_row; row < args.rows; row += args.row_step) {
    const Digits outer = view.outer.split(row);
    const i64 offset = outer.dot(view.outer_steps);
    Vector values;
#pragma unroll
    for (u32 e = 0; e < kCount; ++e) {
      bool inside = e < valid;
#pragma unroll
      for (int axis = 0; axis < 3; ++axis) {
        if (kPaddedAxes >> axis & 1)
          inside &= outer.of[axis] * view.bounds[axis].stride + tap_coordinates[e][axis] < view.bounds[axis].size;
      }
      values.values[e] = inside ? columns[e][offset] : 0;
    }
    static_cast<Vector*>(args.to)[u64{row} * args.vectors.value + vector] = values;
  }
}

}  // namespace warptune::gpu
