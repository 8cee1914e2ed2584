// The loops of one expert's product. The reference runs them over that expert's rows, or over its terms.
#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

LoopNest grouped_loop_nest(const v1::Problem& problem) {
  const v1::Grouped& grouped = problem.grouped();
  return {.batch = {{'z', grouped.along_k() ? grouped.experts() : 1}},
          .rows = {{'i', grouped.m()}},
          .columns = {{'j', grouped.n()}},
          .reduction = {{'k', grouped.k()}},
          .factors = {element("a", "ik"), element("b", grouped.along_k() ? "kj" : "ekj")},
          .output = element("d", grouped.along_k() ? "zij" : "ij")};
}

/// Only the output's: mixture.h has the rest.
LoopNest moe_loop_nest(const v1::Problem& problem) {
  return {.rows = {{'i', problem.moe().tokens()}},
          .columns = {{'j', problem.moe().hidden()}},
          .output = element("y", "ij")};
}

}  // namespace warptune::tuner
