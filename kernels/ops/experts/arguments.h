// What the host passes to every kernel of a grouped product. Shared by host and device code.
//
// These kernels compute the transposed product: the epilogue's rows are the experts' outputs, and its columns are the
// rows of the groups.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

struct Groups {
  const void* ends;
  u32 has_wide_ends;  ///< They are i64, not i32.
  u32 experts;
  u32 length;  ///< That of the axis which they divide.
};

/// The activations, whose rows may be gathered.
struct Tokens {
  View values;
  const u32* index;  ///< It is null if they are not.
  u32 count;
  u32 depth;
  const float* scales;  ///< Those of rounded activations, by panel and token.
  u32 scales_pitch;
};

struct ExpertArguments {
  Groups groups;
  Tokens tokens;
  Divisor output_tiles;
  View biases[2], scales[2];  ///< For each product. A batch is an expert, and a row an output.
  u32 fills_rest;             ///< The rows after the last group are written too.
};

}  // namespace warptune::gpu
