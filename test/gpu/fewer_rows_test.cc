// A launch that is given fewer rows than it was planned for, over random configurations.
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "test/gpu/gpu_test.h"
#include "test/gpu/operands.h"
#include "test/gpu/random_candidate.h"

namespace warptune::tuner {
namespace {

std::string random_keys(test::Dice& dice) {
  const int64_t n = 128 * (3 + dice.below(6)) + dice.pick({0, 0, 8, 72});
  const std::string sizes = fmt::format(" n={} k={} ", n, dice.pick({40, 256, 1000, 4096}));
  if (dice.one_in(4)) {
    return sizes + dice.pick({"packed=u4 dtype=f16", "packed=u8 zeros=1 dtype=bf16 epilogue=acc+skip",
                              "packed=e2m1 dtype=bf16 epilogue=silu(acc)*acc2", "packed=u4 transposed=1 dtype=f16"});
  }
  const std::string type = dice.pick({"dtype=bf16", "dtype=f16", "dtype=bf16 d.dtype=f32", "dtype=f32 math=tf32"});
  return sizes + type + " " +
         dice.pick<std::string>({"b=col", "epilogue=relu(acc+bias[j])", "b=col epilogue=acc*gate+skip",
                                 "b=col epilogue='where(j <= i, acc, 0)'", "b=col b2=col epilogue=silu(acc)*acc2",
                                 fmt::format("b=col b2=col b3=col parts=128x128x{} epilogue=acc+bias[j]", n - 256)});
}

using FewerRowsTest = GpuTest;

TEST_F(FewerRowsTest, GiveTheSameBitsAndLeaveTheOtherRowsAlone) {
  test::Dice dice(1);
  std::vector<std::tuple<std::string, v1::Problem, v1::Candidate>> cases;
  for (int left = 40; left > 0; --left) {
    const std::string keys = random_keys(dice);
    const v1::Problem problem = parse_problem(fmt::format("gemm m={}{}", dice.pick({16, 48, 100, 256, 640}), keys));
    std::vector<std::optional<v1::Candidate>> candidates = {
        kernels::diverse_candidates(problem, device(), 1, 1).front(), kernels::unfused::best(problem, device())};
    for (const kernels::OwnFamily& family : kernels::own_families()) {
      if (family.form == form_of(problem)) candidates.push_back(random_candidate(dice, family, problem, device()));
    }
    for (const std::optional<v1::Candidate>& candidate : candidates) {
      const kernels::Plan plan = candidate ? kernels::make_plan(problem, device(), *candidate) : kernels::Plan();
      if (!candidate || plan.launch.row_tensors().empty()) continue;
      compile_ahead(plan);
      cases.emplace_back(keys, problem, *candidate);
    }
  }
  ASSERT_GT(cases.size(), 60);

  GpuContext gpu(0, compiler());
  for (const auto& [keys, problem, candidate] : cases) {
    const launch::Launcher planned =
        launcher_for(compiled_from(candidate, kernels::make_plan(problem, device(), candidate)));
    const Operands operands(gpu, problem, 1);
    const std::string whole = operands.result_of(planned);
    const int64_t most = problem.gemm().m();
    for (const int64_t rows : {int64_t{1}, most - 1, 1 + dice.below(most), 1 + dice.below(most)}) {
      SCOPED_TRACE(fmt::format("{} rows of {}\n{}", rows, problem.text(), identity_of(candidate)));
      const launch::Launcher fewer(planned, rows);
      std::string wanted = whole.substr(0, whole.size() / most * rows);
      // These tensors end with their last row, so compute-sanitizer sees a read beyond it.
      const Operands shorter(gpu, parse_problem(fmt::format("gemm m={}{}", rows, keys)), 1);
      EXPECT_TRUE(shorter.result_of(fewer) == wanted);
      wanted.resize(whole.size(), '\xFF');
      EXPECT_TRUE(operands.result_of(fewer) == wanted);
    }
  }
}

}  // namespace
}  // namespace warptune::tuner
