// What happens to a grouped product's sums before the epilogue, and to the rows that no group has.
#pragma once

#include "kernels/epilogue/epilogue.cuh"
#include "kernels/ops/experts/groups.cuh"

namespace warptune::gpu {

/// An expert's factor, and its bias for one output. `Types` has the stored types Bias and Scale, or void for none.
template <class Types>
class ExpertAffine {
 public:
  ExpertAffine() = default;
  ExpertAffine(const ExpertArguments& args, int product, u32 expert, u32 output) {
    if constexpr (kHasScale) scale_ = widen(*element_at<typename Types::Scale>(args.scales[product], expert, 0, 0));
    if constexpr (kHasBias) bias_ = widen(*element_at<typename Types::Bias>(args.biases[product], expert, output, 0));
  }

  f32 operator()(f32 sum) const {
    if constexpr (kHasScale) sum *= scale_;
    return kHasBias ? sum + bias_ : sum;
  }

 private:
  static constexpr bool kHasBias = !kSame<typename Types::Bias, void>, kHasScale = !kSame<typename Types::Scale, void>;

  f32 scale_ = 1, bias_ = 0;
};

/// The rows after the last group have sums of zero. The first `threads` of every block call this.
template <class EpilogueOp>
void fill_rest(const ExpertArguments& args, const EpilogueArguments& epilogue, u32 threads) {
  if (!args.fills_rest) return;
#pragma unroll 1
  for (u32 row = end_of(args.groups, args.groups.experts - 1) + blockIdx.x; row < epilogue.columns; row += gridDim.x) {
#pragma unroll 1
    for (u32 output = threadIdx.x; output < epilogue.rows; output += threads)
      store_element<EpilogueOp>(epilogue, {0, output, row}, 0.0F);
  }
}

}  // namespace warptune::gpu
