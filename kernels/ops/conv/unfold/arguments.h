// What the host passes to the unfolding kernel. Shared by host and device code.
#pragma once

#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

constexpr u32 kUnfoldThreads = 256;

struct UnfoldArguments {
  WindowView from;
  void* to;
  u32 rows;
  u32 columns;
  Divisor pieces;  ///< Of 16 bytes, in a row of the copy.
  u32 row_step;    ///< Between a thread's rows.
};

}  // namespace warptune::gpu
