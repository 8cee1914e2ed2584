// For operands that are transposed: a block takes a tile of the first two modes, and they pass through shared memory.
#pragma once

#include "kernels/ops/elementwise/run.cuh"

namespace warptune::gpu {

/// An operand whose smallest stride is along the second mode. Its tile lies at kOffset in that order, with the 16-byte
/// pieces of each line permuted so that neighbouring runs read different banks.
template <class C, class T, int kOffset, bool kAligned>
struct TransposedInput : PlainInput {
  static constexpr int kPiece = 16 / sizeof(T), kPieces = C::kTileY / kPiece, kLineBytes = C::kTileY * sizeof(T);
  u32 first;

  static u32 address_of(u32 x, u32 y) {
    const u32 piece = y / kPiece ^ x / C::kVector % (kPieces < 8 ? kPieces : 8);
    return shared_base() + kOffset + x * kLineBytes + piece * 16 + y % kPiece * sizeof(T);
  }

  /// The whole block calls this.
  static void stage(const ElementwiseArguments& args, const SteppedView& view, const Run<C>& corner) {
    constexpr int kWidth = kAligned ? kPiece : 1, kPerLine = C::kTileY / kWidth, kItems = C::kTileX * kPerLine;
    const T* tile = corner.template row_in<T>(view) + corner.at[0] * view.steps[0];
#pragma unroll 8
    for (int pass = 0; pass < kItems; pass += C::kThreads) {
      const u32 item = pass + threadIdx.x, x = item / kPerLine, y = item % kPerLine * kWidth;
      if (kItems % C::kThreads != 0 && item >= kItems) break;
      const bool exists = !C::kRagged || (corner.at[0] + x < args.length && corner.at[1] + y < args.height);
      const T* from = tile + x * view.steps[0] + y * (kAligned ? 1 : view.steps[1]);
      if constexpr (kAligned) {
        copy_async<16>(address_of(x, y), from, exists);
      } else {
        shared_at<T>(address_of(x, y)) = exists ? *from : T{};
      }
    }
  }

  void load(const SteppedView&, const Run<C>& run) {
    first = address_of(static_cast<u32>(run.at[0]) % C::kTileX, static_cast<u32>(run.at[1]) % C::kTileY);
  }
  T at(int e) const { return shared_at<T>(first, e * kLineBytes); }
};

template <class C, class ElementwiseOp>
void elementwise_tiled(const ElementwiseArguments& args) {
  constexpr int kAcross = C::kTileX / C::kVector, kRuns = kAcross * C::kTileY / C::kThreads;
  Run<C> corner = Run<C>::of_digits(args, blockIdx.x);
  corner.at[0] *= C::kTileX;
  corner.at[1] *= C::kTileY;
  Run<C> runs[kRuns];
  typename ElementwiseOp::Inputs inputs[kRuns];
  wait_for_previous_kernel();
  let_next_kernel_start();

  inputs[0].each(args, [&](auto& input, const SteppedView& view) { input.stage(args, view, corner); });
  commit_copies();
#pragma unroll
  for (int n = 0; n < kRuns; ++n) {
    const u32 item = n * C::kThreads + threadIdx.x;
    runs[n] = corner;
    runs[n].at[0] += item % kAcross * C::kVector;
    runs[n].at[1] += item / kAcross;
    if (C::kRagged && runs[n].at[1] >= args.height) runs[n].length = 0;
    inputs[n].each(args, [&](auto& input, const SteppedView& view) { input.load(view, runs[n]); });
  }
  wait_for_copies<0>();
  __syncthreads();
#pragma unroll
  for (int n = 0; n < kRuns; ++n) store_run<C, ElementwiseOp>(args, runs[n], inputs[n]);
}

}  // namespace warptune::gpu
