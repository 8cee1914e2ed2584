// Random problems over random configurations.
// WARPTUNE_TEST_SEED and WARPTUNE_TEST_PROBLEMS choose other and more problems.
#include "core/base/environment.h"
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "test/gpu/gpu_test.h"
#include "test/gpu/random_candidate.h"

namespace warptune::tuner {
namespace {

using test::Dice;

class RandomTest : public GpuTest, public testing::WithParamInterface<v1::Problem (*)(Dice&)> {};

TEST_P(RandomTest, EveryConfigurationIsRight) {
  const auto setting = [](const char* name, int otherwise) {
    return environment_variable(name).empty() ? otherwise : std::stoi(environment_variable(name));
  };
  Dice dice(setting("WARPTUNE_TEST_SEED", 1));
  std::vector<std::pair<v1::Problem, std::vector<v1::Candidate>>> cases;
  for (int left = setting("WARPTUNE_TEST_PROBLEMS", 60); left > 0; --left) {
    auto& [problem, candidates] = cases.emplace_back(GetParam()(dice), std::vector<v1::Candidate>());
    candidates = kernels::diverse_candidates(problem, device(), 1, 1);
    for (const kernels::OwnFamily& family : kernels::own_families()) {
      if (family.form != form_of(problem)) continue;
      for (int n = family.name.starts_with("portable") ? 1 : 2; n > 0; --n) {
        if (auto candidate = random_candidate(dice, family, problem, device())) candidates.push_back(*candidate);
      }
    }
    if (const auto two = kernels::unfused::best(problem, device())) candidates.push_back(*two);
    for (int n = problem.has_moe() ? 3 : 0; n > 0; --n) candidates.push_back(random_mixture(dice, problem, device()));
    for (const v1::Candidate& candidate : candidates) compile_ahead(kernels::make_plan(problem, device(), candidate));
  }

  for (const auto& [problem, candidates] : cases) {
    bench().open(problem);
    for (const v1::Candidate& candidate : candidates) {
      const CompiledCandidate compiled = compiled_from(candidate, kernels::make_plan(problem, device(), candidate));
      std::string fault = fault_of(compiled);
      if (fault.empty() && &candidate == &candidates.front())
        fault = audit_fault_of(compiled, std::chrono::milliseconds(40));
      EXPECT_EQ(fault, "") << problem.text() << "\n" << identity_of(candidate);
    }
  }
}

constexpr std::array kKindNames = {"gemm",        "conv",   "special_conv", "sparse",  "pair", "elementwise",
                                   "contraction", "joined", "packed",       "grouped", "moe"};

INSTANTIATE_TEST_SUITE_P(Operations, RandomTest,
                         testing::Values(test::random_gemm, test::random_conv, test::random_special_conv,
                                         test::random_sparse_conv, test::random_pair, test::random_elementwise,
                                         test::random_contraction, test::random_joined, test::random_packed,
                                         test::random_grouped, test::random_moe),
                         [](const auto& info) { return kKindNames.at(info.index); });

}  // namespace
}  // namespace warptune::tuner
