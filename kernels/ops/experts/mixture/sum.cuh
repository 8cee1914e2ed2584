// Adds up each token's results with the router's weights, in f32 and in the order of its routes.
#pragma once

#include "kernels/epilogue/operands.cuh"
#include "kernels/ops/experts/mixture/arguments.h"

namespace warptune::gpu {

/// A thread has kSumRun neighbouring elements. With kHasRuns, those of the output are aligned and whole.
template <class T, class Weight, u32 kTop, bool kHasRuns>
void sum_routes(const SumArguments& args) {
  struct alignas(16) Run {
    Pair<T> pairs[kSumRun / 2];
  };
  const u32 token = args.blocks_of_token.divide(blockIdx.x);
  const u32 first = ((blockIdx.x - token * args.blocks_of_token.value) * kSumThreads + threadIdx.x) * kSumRun;
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (first >= args.hidden) return;

  // All the loads of a batch of routes are under way at once.
  constexpr u32 kBatch = kTop < 8 ? kTop : 8;
  f32 sums[kSumRun] = {};
#pragma unroll 1
  for (u32 first_slot = 0; first_slot < kTop; first_slot += kBatch) {
    Run results[kBatch];
    f32 weights[kBatch];
#pragma unroll
    for (u32 n = 0; n < kBatch; ++n) {
      const u32 slot = min(first_slot + n, kTop - 1);
      const i32 row = args.row_of_entry[token * kTop + slot];
      const f32 weight = widen(*element_at<Weight>(args.weights, 0, token, slot * args.weights.column_stride));
      const bool counts = row >= 0 && first_slot + n < kTop;
      load_if(&results[n].pairs[0].bits, reinterpret_cast<const Run*>(args.results + i64{row} * args.pitch + first),
              counts);
      weights[n] = counts ? weight : 0;
    }
#pragma unroll
    for (u32 n = 0; n < kBatch * kSumRun; ++n)
      sums[n % kSumRun] += weights[n / kSumRun] * widen(results[n / kSumRun].pairs[n % kSumRun / 2][n % 2]);
  }

  Run rounded;
#pragma unroll
  for (u32 n = 0; n < kSumRun; n += 2) rounded.pairs[n / 2] = narrow<T>(sums[n], sums[n + 1]);
  if constexpr (kHasRuns) {
    *reinterpret_cast<Run*>(element_at<T>(args.output, 0, token, first)) = rounded;
  } else {
#pragma unroll
    for (u32 n = 0; n < kSumRun; ++n) {
      if (first + n < args.hidden)
        *element_at<T>(args.output, 0, token, (first + n) * args.output.column_stride) = rounded.pairs[n / 2][n % 2];
    }
  }
}

}  // namespace warptune::gpu
