// Runs a data gradient's epilogue on the pixels that no tap reaches, whose sums are zero.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/conv/fill/arguments.h"
#include "kernels/ptx/pack.cuh"

namespace warptune::gpu {

/// kLanes neighbouring threads share a pixel, and each writes a few vectors of kVector channels.
template <class C, class EpilogueOp>
void fill_unreached(const FillArguments& args) {
  using Output = typename EpilogueOp::Output;
  const EpilogueArguments& epilogue = args.epilogue;
  const u32 run = args.slabs.divide(blockIdx.x), slab = blockIdx.x - run * args.slabs.value;
  const u32 row = run * (kFillThreads / C::kLanes) + threadIdx.x / C::kLanes;
  const Digits pixel = epilogue.row_nest.split(row);
  const bool is_reached =
      args.axes[0].has(pixel.of[0]) && args.axes[1].has(pixel.of[1]) && args.axes[2].has(pixel.of[2]);
  wait_for_previous_kernel();
  let_next_kernel_start();
  if (row >= epilogue.rows || (C::kSkipsReached && is_reached)) return;

#pragma unroll
  for (u32 n = 0; n < kFillVectorsPerThread; ++n) {
    const Corner first{0, row, ((slab * kFillVectorsPerThread + n) * C::kLanes + threadIdx.x % C::kLanes) * C::kVector};
    const OutputRow<EpilogueOp> to(epilogue, epilogue.output, first);
    const auto value = [&](int e) {
      return EpilogueOp::value(ElementContext<EpilogueOp, typename C::Acc>{epilogue, first.moved(0, e)});
    };
    if constexpr (C::kStoresVectors) {
      if (!to.has(0)) return;
      Pack<Pair<Output>, C::kVector / 2> pairs;
#pragma unroll
      for (int e = 0; e < C::kVector; e += 2) pairs.set(e / 2, narrow<Output>(value(e), value(e + 1)));
      pairs.template store<false>(to.at(0));
    } else {
#pragma unroll
      for (int e = 0; e < C::kVector && to.has(e); ++e) {
        const auto single = value(e);
        *to.at(e) = narrow<Output>(single, single)[0];
      }
    }
  }
}

}  // namespace warptune::gpu
