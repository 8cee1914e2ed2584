// d = sum of a * b over the letters that d does not have
#include "core/problem/contract/contract.h"

#include "tuner/check/loop_nest.h"

namespace warptune::tuner {

LoopNest contract_loop_nest(const v1::Problem& problem) {
  const auto [a, b, d] = letters_of(problem.contract());
  LoopNest nest{.factors = {element("a", a), element("b", b)}, .output = element("d", d)};
  for (const char index : distinct_letters(problem.contract())) {
    const auto in = [&](const std::string& letters) { return letters.find(index) != std::string::npos; };
    Loops& loops = !in(d) ? nest.reduction : !in(b) ? nest.rows : !in(a) ? nest.columns : nest.batch;
    loops.insert(loops.begin(), {index, extent_of(problem.contract(), index)});
  }
  return nest;
}

}  // namespace warptune::tuner
