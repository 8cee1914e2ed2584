// What the host passes to the kernels before and after a mixture's products. Shared by host and device code.
//
// An entry is one of a token's routes, and a row is its place once the entries are sorted by expert.
#pragma once

#include "kernels/epilogue/arguments.h"

namespace warptune::gpu {

constexpr u32 kSumThreads = 128, kSumRun = 8;

struct SortArguments {
  View routes;
  Divisor top;
  u32 entries;
  u32 entries_in_block;
  u32 experts;
  u32* counts;  ///< By block and expert.
  u32* ends;
  u32* token_of_row;
  i32* row_of_entry;  ///< -1 if the route names no expert.
};

struct SumArguments {
  const u16* results;
  u32 pitch;
  const i32* row_of_entry;
  View weights;
  View output;
  u32 hidden;
  Divisor blocks_of_token;
};

}  // namespace warptune::gpu
