// A thread's unit of work: a run of C::kVector neighbours along the first mode, its operands, and its result.
#pragma once

#include "kernels/ops/elementwise/arguments.h"
#include "kernels/ptx/elements.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/memory.cuh"
#include "kernels/ptx/pack.cuh"

namespace warptune::gpu {

template <class C>
struct Run {
  i32 at[C::kModes];  ///< The position of its first element, which may lie before the start of the row.
  u32 length;         ///< The length of its row, or 0 if there is no such row.

  /// The run whose positions are an item's digits.
  static Run of_digits(const ElementwiseArguments& args, u32 item) {
    Run run{.length = args.length};
#pragma unroll
    for (int mode = 0; mode < C::kModes; ++mode) {
      const u32 above = mode + 1 < C::kModes ? args.extents[mode].divide(item) : 0;
      run.at[mode] = item - above * args.extents[mode].value;
      item = above;
    }
    return run;
  }

  bool has(int e) const { return !C::kRagged || static_cast<u32>(at[0] + e) < length; }
  bool is_whole() const { return has(0) && has(C::kVector - 1); }

  template <class T>
  T* row_in(const SteppedView& view) const {
    T* row = static_cast<T*>(view.data);
#pragma unroll
    for (int mode = 1; mode < C::kModes; ++mode) row += static_cast<u32>(at[mode]) * view.steps[mode];
    return row;
  }
};

/// What the kinds of operand have in common.
struct PlainInput {
  template <class C>
  static void stage(const ElementwiseArguments&, const SteppedView&, const Run<C>&) {}
  template <class C>
  static void prefetch(const SteppedView&, const Run<C>&) {}
};

/// An operand that is contiguous along the first mode, and aligned where runs start.
template <class C, class T, bool kStreams>
struct VectorInput : PlainInput {
  Pack<T, C::kVector> values;

  void load(const SteppedView& view, const Run<C>& run) {
    const T* from = run.template row_in<T>(view) + run.at[0];
    if (run.is_whole()) return values.template load<kStreams>(from);
#pragma unroll
    for (int e = 0; e < C::kVector; ++e) values.set(e, run.has(e) ? from[e] : T{});
  }
  T at(int e) const { return values[e]; }

  static void prefetch(const SteppedView& view, const Run<C>& run) {
    if (run.is_whole()) prefetch_line(run.template row_in<T>(view) + run.at[0]);
  }
};

/// An operand that is loaded element by element, at any alignment.
template <class C, class T, bool kContiguous>
struct StridedInput : PlainInput {
  T values[C::kVector];

  void load(const SteppedView& view, const Run<C>& run) {
    const i64 step = kContiguous ? 1 : view.steps[0];
    const T* from = run.template row_in<T>(view) + run.at[0] * step;
#pragma unroll
    for (int e = 0; e < C::kVector; ++e) values[e] = run.has(e) ? from[e * step] : T{};
  }
  T at(int e) const { return values[e]; }
};

/// An operand that is broadcast along the first mode.
template <class C, class T>
struct ConstantInput : PlainInput {
  T value;

  void load(const SteppedView& view, const Run<C>& run) {
    value = !C::kRagged || run.length > 0 ? *run.template row_in<T>(view) : T{};
  }
  T at(int) const { return value; }
};

template <class... All>
struct InputList {
  template <class Visit>
  void each(const ElementwiseArguments&, Visit, u32 = 0, int = 0) {}
};

template <class First, class... Rest>
struct InputList<First, Rest...> {
  First first;
  InputList<Rest...> rest;

  /// Calls visit(input, view) for those that are bits of `chosen`.
  template <class Visit>
  void each(const ElementwiseArguments& args, Visit visit, u32 chosen = ~0U, int tensor = 1) {
    if (chosen % 2 == 1) visit(first, args.view(tensor));
    rest.each(args, visit, chosen / 2, tensor + 1);
  }

  template <int kIndex>
  auto at(int e) const {
    if constexpr (kIndex == 0) {
      return widen(first.at(e));
    } else {
      return rest.template at<kIndex - 1>(e);
    }
  }
};

/// What a formula can ask about one element.
template <class C, class ElementwiseOp>
struct RunContext {
  const ElementwiseArguments& args;
  const Run<C>& run;
  const typename ElementwiseOp::Inputs& inputs;
  int element;

  auto scalar(int index) const { return static_cast<typename ElementwiseOp::Real>(args.scalars[index]); }
  int coordinate(int mode) const { return args.origins[mode] + run.at[mode] + (mode == 0 ? element : 0); }
  template <int kIndex>
  auto operand() const {
    return inputs.template at<kIndex>(element);
  }
};

/// The mask of the operands that the formula may use in a run.
template <class C, class ElementwiseOp>
u32 inputs_used(const ElementwiseArguments& args, const Run<C>& run, const typename ElementwiseOp::Inputs& inputs) {
  const int first = C::kRagged ? max(0, -run.at[0]) : 0;
  const int last = C::kRagged ? min(C::kVector, static_cast<int>(args.length) - run.at[0]) - 1 : C::kVector - 1;
  using Context = RunContext<C, ElementwiseOp>;
  return ElementwiseOp::inputs_used(Context{args, run, inputs, first}, Context{args, run, inputs, last});
}

template <class C, class ElementwiseOp>
void store_run(const ElementwiseArguments& args, const Run<C>& run, const typename ElementwiseOp::Inputs& inputs) {
  using Output = typename ElementwiseOp::Output;
  constexpr int kPairs = (C::kVector + 1) / 2;
  const auto value = [&](int e) { return ElementwiseOp::value(RunContext<C, ElementwiseOp>{args, run, inputs, e}); };
  Pack<Pair<Output>, kPairs> pairs;
#pragma unroll
  for (int p = 0; p < kPairs; ++p) pairs.set(p, narrow<Output>(value(2 * p), value(min(2 * p + 1, C::kVector - 1))));

  const i64 step = C::kStoresVectors ? 1 : args.output().steps[0];
  Output* to = run.template row_in<Output>(args.output()) + run.at[0] * step;
  if (run.length == 0) return;
  if (C::kStoresVectors && run.is_whole()) return pairs.template store<C::kStreamsStores>(to);
#pragma unroll
  for (int e = 0; e < C::kVector; ++e) {
    if (run.has(e)) to[e * step] = pairs[e / 2][e % 2];
  }
}

}  // namespace warptune::gpu
