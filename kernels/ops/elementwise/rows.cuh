// Walks the output in its own order. A thread loads the operands of several runs, then computes and stores them.
#pragma once

#include "kernels/ops/elementwise/run.cuh"

namespace warptune::gpu {

/// A row's first run starts so far before it that all the others are aligned in the output.
template <class C, class Output>
Run<C> run_of_item(const ElementwiseArguments& args, u32 item) {
  Run<C> run = Run<C>::of_digits(args, min(item, args.items - 1));
  const u64 row = reinterpret_cast<u64>(run.template row_in<Output>(args.output())) / sizeof(Output);
  run.at[0] = run.at[0] * C::kVector - static_cast<i32>(row % C::kPeelsTo);
  return run;
}

template <class C, class ElementwiseOp>
void elementwise(const ElementwiseArguments& args) {
  using Inputs = typename ElementwiseOp::Inputs;
  const auto run_of = [&](u32 item) { return run_of_item<C, typename ElementwiseOp::Output>(args, item); };
  const u32 own = blockIdx.x * blockDim.x * C::kUnroll + threadIdx.x;
  if (blockIdx.x < args.early_blocks) {
#pragma unroll 1
    for (int n = 0; n < C::kUnroll; ++n) {
      const Run<C> run = run_of(own + n * blockDim.x);
      Inputs inputs;
      inputs.each(
          args, [&](auto& input, const SteppedView& view) { input.prefetch(view, run); },
          inputs_used<C, ElementwiseOp>(args, run, inputs));
    }
  }
  wait_for_previous_kernel();
  let_next_kernel_start();

#pragma unroll 1
  for (u32 first = own; first < args.items; first += gridDim.x * blockDim.x * C::kUnroll) {
    Run<C> runs[C::kUnroll];
    Inputs inputs[C::kUnroll] = {};
#pragma unroll
    for (int n = 0; n < C::kUnroll; ++n) {
      runs[n] = run_of(first + n * blockDim.x);
      inputs[n].each(
          args, [&](auto& input, const SteppedView& view) { input.load(view, runs[n]); },
          inputs_used<C, ElementwiseOp>(args, runs[n], inputs[n]));
    }
#pragma unroll
    for (int n = 0; n < C::kUnroll; ++n) {
      if (first + n * blockDim.x >= args.items) runs[n].length = 0;
      store_run<C, ElementwiseOp>(args, runs[n], inputs[n]);
    }
  }
}

}  // namespace warptune::gpu
