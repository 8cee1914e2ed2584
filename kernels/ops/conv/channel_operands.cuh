// The epilogue of a thread that computes the same output channels for many pixels.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/conv/arguments.h"

namespace warptune::gpu {

/// The first kMost operands that are the same for every pixel, such as a bias, stay in registers for kCount
/// adjacent channels. The others are loaded when they are asked for.
template <class List, int kCount, int kMost = kHeldChannelOperands>
struct ChannelOperands {
  ChannelOperands(const EpilogueArguments&, const NestedView*, u32) {}
};

template <class First, class... Rest, int kCount, int kMost>
class ChannelOperands<OperandList<First, Rest...>, kCount, kMost> {
 public:
  ChannelOperands(const EpilogueArguments& args, const NestedView* views, u32 first_channel)
      : rest_(args, views + 1, first_channel) {
    if constexpr (kHolds) {
#pragma unroll
      for (u32 e = 0; e < kCount; ++e)
        values_[e] = First::single(args, *views, {0, 0, min(first_channel + e, args.columns - 1)});
    }
  }

  /// The value of operand kIndex at `place`, whose channel is number `e` of the thread's kCount.
  template <int kIndex>
  auto at(const EpilogueArguments& args, const NestedView* views, Corner place, int e) const {
    if constexpr (kIndex > 0) {
      return rest_.template at<kIndex - 1>(args, views + 1, place, e);
    } else if constexpr (kHolds) {
      return values_[e];
    } else {
      return First::single(args, *views, place);
    }
  }

 private:
  static constexpr bool kHolds = kMost > 0 && First::kIsSameInEveryRow;

  decltype(First::single(EpilogueArguments{}, NestedView{}, Corner{})) values_[kHolds ? kCount : 1];
  ChannelOperands<OperandList<Rest...>, kCount, kMost - kHolds> rest_;
};

/// The epilogue for kCount adjacent channels of any pixel. The constructor reads global memory.
template <class EpilogueOp, int kCount, int kMost = kHeldChannelOperands>
class ChannelEpilogue {
 public:
  ChannelEpilogue(const EpilogueArguments& args, u32 first_channel)
      : args_(args), operands_(args, args.operands, first_channel) {}

  const EpilogueArguments& args() const { return args_; }

  /// `place` must be inside the output, and its channel must be number `e` of the thread's kCount.
  auto value(Corner place, int e, f32 accumulator) const {
    return EpilogueOp::value(Context{{args_, place, accumulator}, operands_, e});
  }

 private:
  using Operands = ChannelOperands<typename EpilogueOp::Operands, kCount, kMost>;

  struct Context : ElementContext<EpilogueOp, f32> {
    const Operands& operands;
    int e;

    template <int kIndex>
    auto operand() const {
      return operands.template at<kIndex>(this->args, this->args.operands, this->place, e);
    }
  };

  const EpilogueArguments& args_;
  Operands operands_;
};

}  // namespace warptune::gpu
