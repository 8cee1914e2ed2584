// d[z,i,j] = sum over k of a[z,i,k] * b[z,k,j]
#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

LoopNest gemm_loop_nest(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  const std::string z = gemm.has_batch() ? "z" : "";
  LoopNest nest{.batch = {{'z', gemm.has_batch() ? gemm.batch() : 1}},
                .rows = {{'i', gemm.m()}},
                .columns = {{'j', gemm.n()}},
                .reduction = {{'k', gemm.k()}},
                .factors = {element("a", z + "ik"), element("b", z + "kj")},
                .output = element("d", z + "ij")};
  // Each part is zero outside its own columns.
  for (int64_t number = 1, first = 0; const int64_t columns : gemm.parts()) {
    TensorAccess& part = number == 1 ? nest.factors[1]
                                     : nest.right_addends.emplace_back(element("b" + std::to_string(number), z + "kj"));
    part.axes.back().is_window = true;
    part.axes.back().start = -first;
    first += columns;
    ++number;
  }
  return nest;
}

}  // namespace warptune::tuner
