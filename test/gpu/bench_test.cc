// The check catches kernels that were broken on purpose, and a trap or a hang costs that candidate only.
#include "test/gpu/gpu_test.h"
#include "tuner/search/search.h"

namespace warptune::tuner {
namespace {

using testing::HasSubstr;

class BenchTest : public GpuTest {
 protected:
  /// The fault of the portable kernel with `edit`, which passes without it.
  static std::string fault_with(const char* line, const Edit& edit) {
    const v1::Problem problem = parse_problem(line);
    bench().open(problem);
    std::string fault = fault_of(compiled_for(problem, kConfig, edit));
    EXPECT_EQ(fault_of(compiled_for(problem, kConfig)), "");
    return fault;
  }

  /// Runs a statement in one thread, when the kernel's work is done.
  static Edit afterwards(const std::string& statement) {
    return replacing(
        "<Config, EpilogueOp>(args);",
        "<Config, EpilogueOp>(args); __syncthreads(); if (blockIdx.x + threadIdx.x == 0) {" + statement + "}");
  }

  static constexpr const char* kConfig = "family=portable_gemm,swap=0,split=1,stream=0";
  static constexpr const char* kSlice = "gemm m=100 n=72 k=512 dtype=bf16 b=col d.strides=80x1";
};

TEST_F(BenchTest, CatchesOneUnwrittenElement) {
  EXPECT_THAT(
      fault_with(kSlice, afterwards("static_cast<u16*>(args.epilogue.output.flat.data)[3] = 0xFFFF;")),
      HasSubstr("KIND_WRONG: on small integers, 1 of 7200 checked elements are wrong. The worst, d[0,3], is nan"));
}

TEST_F(BenchTest, CatchesOneDroppedTerm) {
  constexpr const char* kOddDepth = "gemm m=100 n=72 k=511 dtype=bf16 b=col";  // So that terms are loaded one by one.
  EXPECT_THAT(fault_with(kOddDepth, replacing("depth_left_(depth - k", "depth_left_(depth - 1 - k")),
              HasSubstr("KIND_WRONG: on small integers"));
}

TEST_F(BenchTest, CatchesWrongGroupedProductsAndMixtures) {
  const Edit dropped_terms =
      replacing("tiles[number], 0, grouped.tokens.depth", "tiles[number], 0, grouped.tokens.depth - 2");
  const Edit missing_bias = replacing("kHasBias ? sum + bias_ : sum", "sum");
  const Edit unwritten_rest = replacing("if (!args.fills_rest) return;", "return;");
  const Edit swapped_weights =
      replacing("slot * args.weights.column_stride", "(slot ^ 1) * args.weights.column_stride");
  const Edit truncated_route = replacing("static_cast<u64>(expert) <", "static_cast<u32>(expert) <");
  const auto expect_caught = [](const std::string& line, const std::vector<Edit>& edits, const std::string& data) {
    const v1::Problem problem = parse_problem(line + " experts=4 biases=1 dtype=bf16");
    const std::string config =
        problem.has_moe() ? "family=portable_experts+portable_experts" : "family=portable_experts";
    bench().open(problem);
    for (const Edit& edit : edits)
      EXPECT_THAT(fault_of(compiled_for(problem, config, edit)), HasSubstr("KIND_WRONG: on " + data)) << line;
    EXPECT_EQ(fault_of(compiled_for(problem, config)), "") << line;
  };
  const std::string moe = "moe tokens=24 top=2 hidden=256 inner=128";
  expect_caught("grouped m=70 n=128 k=256 b=col", {dropped_terms, missing_bias, unwritten_rest}, "small integers");
  expect_caught(moe, {dropped_terms, missing_bias, swapped_weights, truncated_route}, "hostile routes");
  expect_caught(moe + " packed=e4m3 activations=e4m3", {missing_bias, swapped_weights}, "hostile routes");
}

TEST_F(BenchTest, CatchesLostPrecision) {
  EXPECT_THAT(fault_with("gemm m=100 n=72 k=4096 dtype=f32",
                         replacing("return at.acc();", "return __int_as_float(__float_as_int(at.acc()) & ~0x7FF);")),
              HasSubstr("KIND_WRONG: on normal data"));
}

TEST_F(BenchTest, CatchesPartialSumsOf16Bits) {
  EXPECT_THAT(fault_with("gemm m=100 n=72 k=4096 dtype=bf16 d.dtype=f32",
                         replacing("return at.acc();", "return widen(narrow<bf16>(at.acc(), 0.0F)[0]);")),
              HasSubstr("KIND_WRONG"));
}

TEST_F(BenchTest, CatchesSumsOf8BitFloatsThatAreNotPromoted) {
  if (!is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  const v1::Problem problem = parse_problem("gemm m=256 n=256 k=8192 dtype=e4m3 d.dtype=f32 b=col");
  bench().open(problem);
  EXPECT_THAT(fault_of(compiled_for(problem, "family=hopper_gemm,split=1,stream=0",
                                    replacing(".promotes = true", ".promotes = false"))),
              HasSubstr("KIND_WRONG"));
}

TEST_F(BenchTest, CatchesAnotherFunction) {
  EXPECT_THAT(fault_with(R"x(gemm m=100 n=72 k=8 dtype=f32 epilogue="gelu(acc)")x",
                         replacing("return fn::gelu(", "return fn::gelu_tanh(")),
              HasSubstr("KIND_WRONG"));
}

TEST_F(BenchTest, CatchesWritesBeforeBetweenAndAfterTheRows) {
  for (const std::string place : {"-1", "72", "99 * 80 + 72"}) {
    EXPECT_THAT(fault_with(kSlice, afterwards("static_cast<u16*>(args.epilogue.output.flat.data)[" + place + "] = 0;")),
                HasSubstr("it wrote outside the elements of d"));
  }
}

TEST_F(BenchTest, CatchesAWriteToAnInput) {
  EXPECT_THAT(fault_with("gemm m=16 n=16 k=64 dtype=f16", afterwards("static_cast<u16*>(args.right.data)[5] ^= 1;")),
              HasSubstr("it wrote to its input b"));
}

TEST_F(BenchTest, TheAuditCatchesAnElementThatIsWrongOnceInAHundredLaunches) {
  const v1::Problem problem = parse_problem(kSlice);
  bench().open(problem);
  const Edit rarely = afterwards(
      "static unsigned launches = 0; if (++launches % 100 == 0) static_cast<u16*>(args.epilogue.output.flat.data)[3] "
      "^= 0x4000;");
  const CompiledCandidate flawed = compiled_for(problem, kConfig, rarely);
  EXPECT_EQ(fault_of(flawed), "");
  EXPECT_THAT(audit_fault_of(flawed, std::chrono::seconds(1)), HasSubstr("The worst, d[0,3]"));
  EXPECT_GE(bench().audit(compiled_for(problem, kConfig), {}), 460);
}

TEST_F(BenchTest, ATrapCostsThatCandidateOnly) {
  EXPECT_THAT(fault_with(kSlice, afterwards("__trap();")), HasSubstr("KIND_CRASH"));
}

TEST_F(BenchTest, AHangCostsThatCandidateOnly) {
  WorkerOptions options = worker_options();
  options.deadline = std::chrono::milliseconds(1500);
  const auto impatient = make_worker_bench(options, gpu().value_or(Gpu{}));
  const v1::Problem problem = parse_problem(kSlice);
  impatient->open(problem);
  // It ends by itself after about three seconds.
  const Edit hang = afterwards("for (const i64 start = clock64(); clock64() - start < 5'000'000'000;) {}");
  EXPECT_THAT([&] { impatient->check(compiled_for(problem, kConfig, hang)); },
              testing::Throws<CandidateFailure>(testing::Property(&CandidateFailure::kind, v1::Failure::KIND_TIMEOUT)));
  impatient->check(compiled_for(problem, kConfig));
  EXPECT_GT(impatient->sample(compiled_for(problem, kConfig)), 1);
}

TEST_F(BenchTest, TimesAKernelOfKnownLength) {
  const v1::Problem problem = parse_problem("gemm m=16 n=16 k=16 dtype=f16");
  bench().open(problem);
  const Edit wait = afterwards(R"(
      const auto now = [] { u64 ns; asm volatile("mov.u64 %0, %globaltimer;" : "=l"(ns)); return ns; };
      for (const u64 start = now(); now() - start < 200'000;) {})");
  EXPECT_NEAR(bench().sample(compiled_for(problem, kConfig, wait)), 203, 4);
}

TEST_F(BenchTest, RefusesAProblemLargerThanTheGpuAndGoesOn) {
  EXPECT_THAT([] { bench().open(parse_problem("gemm m=1000000 n=1000000 k=8 dtype=f16")); },
              testing::Throws<Error>(testing::Property(&Error::code, Code::kResourceExhausted)));
  const SearchOutcome outcome = search(parse_problem(kSlice), {}, bench(), compiler());
  EXPECT_GT(outcome.result.own().timing().median_us(), 1);
  EXPECT_EQ(outcome.result.failed(), 0);
}

}  // namespace
}  // namespace warptune::tuner
