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
  Divisor vectors;  ///< The number of 16-byte vectors in a row of the copy.
  u32 row_step;     ///< The distance between the rows that one thread copies.
};

}  // namespace warptune::gpu
