#include "kernels/catalog/row_tensors.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/problem/expression_cuda.h"
#include "core/problem/problem.h"

namespace warptune::kernels {
namespace {

/// A step that copies `a` has no mark, and one that computes a slice has another number.
bool takes_fewer(int64_t rows, const std::set<int>& with_rows, const v1::Step& step) {
  const v1::KernelStep& kernel = step.kernel();
  if (kernel.has_rows_offset()) {
    uint32_t count = 0;
    std::memcpy(&count, kernel.arguments().data() + kernel.rows_offset(), sizeof count);
    return count == rows;
  }
  return step.has_kernel() && std::ranges::none_of(kernel.patches(), [&](const v1::Patch& patch) {
           const v1::Address& address = patch.has_address() ? patch.address() : patch.tensor_map().base();
           return address.has_tensor() && with_rows.contains(static_cast<int>(address.tensor()));
         });
}

/// Kernels move neighbouring elements together, in pieces that they expect to be whole.
bool has_separate_rows(const v1::Tensor& tensor) {
  return tensor.shape_size() == 2 && tensor.strides(1) == 1 && tensor.strides(0) >= tensor.shape(1);
}

}  // namespace

void list_row_tensors(const v1::Problem& problem, v1::Launch& launch) {
  const v1::Gemm& gemm = problem.gemm();
  if (!problem.has_gemm() || gemm.has_hidden() || is_empty(problem)) return;
  std::set<int> with_rows = {tensor_index(problem, "a"), tensor_index(problem, "d")};
  for (const v1::Expr::Element& read : expr::elements_of(problem.epilogue())) {
    if (std::ranges::count(read.coordinates(), "i") == 0) continue;
    if (read.coordinates(0) != "i") return;
    with_rows.insert(tensor_index(problem, read.tensor()));
  }
  if (std::ranges::all_of(with_rows, [&](int index) { return has_separate_rows(problem.tensors(index)); }) &&
      std::ranges::all_of(launch.steps(), [&](const v1::Step& step) { return takes_fewer(gemm.m(), with_rows, step); }))
    launch.mutable_row_tensors()->Assign(with_rows.begin(), with_rows.end());
}

}  // namespace warptune::kernels
