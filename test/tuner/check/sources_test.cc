#include "tuner/check/sources.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/expr/functions.h"
#include "core/problem/expression_cuda.h"
#include "core/problem/problem.h"
#include "test/compile_defects.h"

namespace warptune::tuner {
namespace {

/// A sum with one term for each function and operator of the language, whose arguments are `first`, then `others`.
std::string every_function_of(std::string_view first, std::string_view others) {
  std::vector<std::string> terms;
  for (const expr::Function& function : expr::all_functions()) {
    if (function.is_for_spaces_only()) continue;
    std::vector<std::string_view> arguments(function.arity, others);
    arguments.front() = first;
    if (function.precedence == expr::Precedence::kAtom) {
      terms.push_back(fmt::format("{}({})", function.name, fmt::join(arguments, ", ")));
    } else {
      terms.push_back(function.arity == 1 ? fmt::format("({} {})", function.name, first)
                                          : fmt::format("({} {} {})", first, function.name, others));
    }
  }
  const auto half = terms.begin() + std::ssize(terms) / 2;  // One chain would be deeper than an expression may be.
  return fmt::format("{} + ({})", fmt::join(terms.begin(), half, " + "), fmt::join(half, terms.end(), " + "));
}

class BenchSources : public testing::Test {
 protected:
  void add(std::string_view keys, std::string_view epilogue, int architecture = 90) {
    const std::string line = fmt::format("gemm m=64 n=64 k=64 {} epilogue='{}'", keys, epilogue);
    sources.emplace(line, bounds_source(parse_problem(line), architecture));
  }

  /// These kernels are never timed, so they may spill.
  void expect_all_compile() { EXPECT_THAT(test::defects_of(sources), testing::Each(testing::HasSubstr(": spills "))); }

  test::LabelledSources sources;
};

TEST_F(BenchSources, CompileForTheOldestGpuAndForHopper) {
  for (const int architecture : {80, 90}) {
    sources.emplace(fmt::format("common for sm_{}", architecture), common_source(architecture));
    add("dtype=bf16", "acc", architecture);
  }
  expect_all_compile();
}

TEST_F(BenchSources, EveryFunctionCompilesOnFloats) {
  add("dtype=bf16", every_function_of("acc", "c"));
  add("dtype=f64", every_function_of("acc", "0.5"));
  expect_all_compile();
}

TEST_F(BenchSources, EveryFunctionCompilesOnIntegersAndMixtures) {
  add("dtype=i8 d.dtype=i32", every_function_of("acc", "3"));
  add("dtype=f32", every_function_of("i", "acc"));
  add("dtype=f32", every_function_of("acc", "j"));
  expect_all_compile();
}

TEST_F(BenchSources, EveryKindOfLeafCompiles) {
  add("dtype=f16 batch=2 scalars=low count.dtype=i64",
      "where(0 <= z < i, alpha * acc + beta * c + low * s[] + y[j,i] + count[j] + True + 1e-8, -inf)");
  add("dtype=i8 d.dtype=i8", "acc * acc2");
  add("dtype=f16", "silu(acc) * acc2");
  sources.emplace("elementwise", bounds_source(parse_problem("elementwise shape=2x3 dtype=f16 expr=x+j"), 90));
  add("dtype=e4m3 d.dtype=e5m2", "i < j");
  expect_all_compile();
}

TEST(BoundsOperands, ListsEachElementOnceInOrderOfFirstUse) {
  const v1::Problem problem = parse_problem("gemm m=8 n=8 k=8 dtype=f16 epilogue='y[j,i] * bias[j] + y + bias[j]'");
  std::vector<std::string> elements;
  for (const v1::Expr::Element& element : expr::elements_of(problem.epilogue())) {
    elements.push_back(fmt::format("{}[{}]", element.tensor(), fmt::join(element.coordinates(), ",")));
  }
  EXPECT_THAT(elements, testing::ElementsAre("y[j,i]", "bias[j]", "y[i,j]"));
}

}  // namespace
}  // namespace warptune::tuner
