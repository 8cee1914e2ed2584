// d[z,i,j] = sum over k of a[z,i,k] * b[z,k,j]
#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

LoopNest gemm_loop_nest(const v1::Problem& problem) {
  const v1::Gemm& gemm = problem.gemm();
  const std::string z = gemm.has_batch() ? "z" : "";
  return {.batch = {{'z', gemm.has_batch() ? gemm.batch() : 1}},
          .rows = {{'i', gemm.m()}},
          .columns = {{'j', gemm.n()}},
          .reduction = {{'k', gemm.k()}},
          .factors = {element("a", z + "ik"), element("b", z + "kj")},
          .output = element("d", z + "ij")};
}

}  // namespace warptune::tuner
