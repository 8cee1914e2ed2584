#include "core/problem/expression_cuda.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "core/expr/functions.h"
#include "core/problem/expression_types.h"
#include "core/problem/problem.h"
#include "kernels/jit/compiler.h"

namespace warptune::expr {
namespace {

v1::Problem with_epilogue(const std::string& epilogue, const std::string& types = "dtype=bf16") {
  return parse_problem(fmt::format("gemm batch=2 m=8 n=8 k=8 {} epilogue='{}'", types, epilogue));
}

std::string cuda_of(const std::string& epilogue, const std::string& types = "dtype=bf16") {
  const v1::Problem problem = with_epilogue(epilogue, types);
  return to_cuda(problem.epilogue(), problem);
}

TEST(Types, IntegersStayIntegersUntilAFloatJoins) {
  const auto integral = [](const std::string& epilogue) {
    const v1::Problem problem = with_epilogue(epilogue, "dtype=i8 d.dtype=i32");
    return is_integer(problem.epilogue(), problem);
  };
  for (const char* text : {"relu(acc) ** 2 // 3 % j", "c < 0.5", "where(c, i, 1)", "floor(clamp(-acc, 0, 9))"}) {
    EXPECT_TRUE(integral(text)) << text;
  }
  for (const char* text : {"acc / 1", "acc ** -1", "2 ** i", "acc ** 2.0", "alpha * acc", "acc + c", "sqrt(4)"}) {
    EXPECT_FALSE(integral(text)) << text;
  }
}

TEST(Types, OneF64TensorMakesAllFloatsF64) {
  EXPECT_FALSE(computes_in_f64(with_epilogue("acc + c")));
  EXPECT_TRUE(computes_in_f64(with_epilogue("acc + c", "dtype=f16 c.dtype=f64")));
}

TEST(Types, FloatsOnTheWayToAWideIntegerAreF64) {
  EXPECT_TRUE(computes_in_f64(with_epilogue("alpha * acc", "dtype=i8 d.dtype=i32")));
  EXPECT_TRUE(computes_in_f64(with_epilogue("acc > 16777216.5", "dtype=i8 d.dtype=i64")));
  EXPECT_FALSE(computes_in_f64(with_epilogue("alpha * acc", "dtype=i8 d.dtype=i8")));
  EXPECT_TRUE(computes_in_f64(parse_problem("elementwise shape=4 dtype=i64 expr=x/1")));
  EXPECT_FALSE(computes_in_f64(parse_problem("elementwise shape=4 dtype=i64 out.dtype=f32 expr=x/y")));
}

TEST(ToCuda, IntOfAScalarIsNeverRoundedToF32) {
  EXPECT_THAT(cuda_of("i < int(alpha)"), testing::HasSubstr("(at.args.scalars[0])"));
  EXPECT_EQ(cuda_of("int(i)"), "at.i()");
}

TEST(ToCuda, NumbersElementsAndScalarsByFirstUse) {
  const v1::Problem problem = with_epilogue("max(y[j,i], y[i,j]) + min(y[j,i], beta) - alpha");
  EXPECT_EQ(to_cuda(problem.epilogue(), problem),
            "fn::sub(fn::add(fn::max(Real(at.template operand<0>()), Real(at.template operand<1>())), "
            "fn::min(Real(at.template operand<0>()), at.scalar(0))), at.scalar(1))");
  ASSERT_EQ(elements_of(problem.epilogue()).size(), 2);
  EXPECT_THAT(elements_of(problem.epilogue())[1].coordinates(), testing::ElementsAre("i", "j"));
}

TEST(ToCuda, WidensOnlyWhatMayOverflow) {
  EXPECT_EQ(cuda_of("abs(i - j) / 256"), "fn::mul(Real(fn::abs(fn::sub(at.i(), at.j()))), Real(0x1p-8))");
  EXPECT_EQ(cuda_of("(i + j) % 3"),
            "int(fn::mod_by<3>(fn::add(static_cast<long long>(at.i()), static_cast<long long>(at.j()))))");
  EXPECT_EQ(cuda_of("q * q", "dtype=f16 q.dtype=i8"), "fn::mul(at.template operand<0>(), at.template operand<0>())");
}

TEST(ToCuda, GuardsAWholeProductWithBetaOnce) {
  EXPECT_EQ(cuda_of("-(2 * beta) * acc"),
            "fn::where(at.scalar(0) != 0, fn::mul(fn::neg(fn::mul(Real(2), at.scalar(0))), Real(at.acc())), Real(0))");
  EXPECT_THAT(cuda_of("(beta + 1) * acc"), testing::Not(testing::HasSubstr("where")));
}

/// Stores each expression's value, from inputs that the compiler cannot know.
constexpr std::string_view kKernelAroundExpressions = R"(
using namespace warptune;
struct At {
  Value values[8];
  struct { double scalars[8]; } args;
  int coordinates[3];
  __device__ Value acc() const { return values[7]; }
  __device__ int z() const { return coordinates[0]; }
  __device__ int i() const { return coordinates[1]; }
  __device__ int j() const { return coordinates[2]; }
  __device__ Real scalar(int s) const { return args.scalars[s]; }
  template <int t> __device__ Value operand() const { return values[t]; }
};
extern "C" __global__ void evaluate(const At* inputs, Real* out) {
  const At at = inputs[threadIdx.x];
)";

/// Every function on tensors and on coordinates, and the forms that have code of their own.
std::vector<std::string> every_form() {
  std::vector<std::string> forms = {"acc ** 3",
                                    "acc ** -2",
                                    "acc ** 0.5",
                                    "acc / 3",
                                    "acc // 7",
                                    "int(alpha) + i",
                                    "i * j % 1000003",
                                    "(i + j) // (z - i * j)",
                                    "beta * acc - inf + 1e300"};
  for (const Function& function : all_functions()) {
    if (function.is_for_spaces_only()) continue;
    for (const auto& [x, y] : {std::pair("acc", "c"), std::pair("i", "j")}) {
      const std::string arguments =
          std::string(x) + (function.arity > 1 ? std::string(", ") + y : "") + (function.arity > 2 ? ", z" : "");
      const bool is_infix = function.arity == 2 && function.precedence != Precedence::kAtom;
      forms.push_back(is_infix ? fmt::format("{} {} {}", x, function.name, y)
                               : fmt::format("{}({})", function.name, arguments));
    }
  }
  return forms;
}

TEST(ToCuda, EveryFormCompilesWithNoCallAndNoStack) {
  std::ostringstream math;
  math << std::ifstream("kernels/ptx/math.cuh").rdbuf();
  struct Types {
    std::string words, aliases, architecture;
  };
  for (const Types& types : std::vector<Types>{
           {"dtype=f16 c.dtype=f32", "using Real = float; using Value = float;", "sm_90a"},
           {"dtype=f64 c.dtype=f64", "using Real = double; using Value = double;", "sm_90a"},
           {"dtype=i8 d.dtype=i32 c.dtype=i32", "using Real = float; using Value = int;", "sm_80"},
       }) {
    std::string source = math.str() + types.aliases + std::string(kKernelAroundExpressions);
    for (const std::string& form : every_form()) {
      source += fmt::format("  *out++ = {};\n", cuda_of(fmt::format("where(c, {}, 0)", form), types.words));
    }
    const jit::Cubin cubin = jit::compile({source + "}\n", types.architecture});
    ASSERT_EQ(cubin.defect, "") << cubin.log;
    EXPECT_THAT(cubin.log, testing::HasSubstr(" 0 bytes stack frame")) << types.words;
    // A routine that stays out of line gets a symbol with this in its name.
    EXPECT_EQ(cubin.image.find("__internal_"), std::string::npos) << types.words;
  }
}

}  // namespace
}  // namespace warptune::expr
