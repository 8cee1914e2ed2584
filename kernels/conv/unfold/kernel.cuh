// Writes a WindowView out as a dense matrix, with zeros for the padding and up to whole 16-byte pieces.
#pragma once

#include "kernels/conv/unfold/arguments.h"
#include "kernels/device/grid.cuh"

namespace warptune::gpu {

/// T is an unsigned integer of the element's size. A thread keeps its piece from row to row, and so its taps.
template <class T>
void unfold(const UnfoldArguments& args) {
  constexpr u32 kCount = 16 / sizeof(T);
  struct alignas(16) Piece {
    T values[kCount];
  };
  const WindowView& view = args.from;
  const u32 thread = blockIdx.x * kUnfoldThreads + threadIdx.x;
  const u32 first_row = args.pieces.divide(thread), piece = thread - first_row * args.pieces.value;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (first_row >= args.row_step) return;

  Piece pieces[kUnfoldRowsPerThread];
#pragma unroll
  for (u32 n = 0; n < kUnfoldRowsPerThread; ++n) {
    const Digits outer = view.outer.split(min(first_row + n * args.row_step, args.rows - 1));
    const T* from = static_cast<const T*>(view.data) + outer.dot(view.outer_steps);
#pragma unroll
    for (u32 e = 0; e < kCount; ++e) {
      const u32 column = piece * kCount + e;
      const Digits inner = view.inner.split(column);
      pieces[n].values[e] = column < args.columns && view.holds(outer, inner) ? from[inner.dot(view.inner_steps)] : 0;
    }
  }
#pragma unroll
  for (u32 n = 0; n < kUnfoldRowsPerThread; ++n) {
    const u32 row = first_row + n * args.row_step;
    if (row < args.rows) static_cast<Piece*>(args.to)[u64{row} * args.pieces.value + piece] = pieces[n];
  }
}

}  // namespace warptune::gpu
