// The corners of GEMM that random problems do not reach.
#include "test/gpu/gpu_test.h"

namespace warptune::tuner {
namespace {

class GemmTest : public GpuTest {
 protected:
  /// Checks each family that fits, and the library.
  static void expect_right(std::initializer_list<const char*> lines) {
    std::vector<std::pair<v1::Problem, std::vector<v1::Candidate>>> cases;
    for (const char* line : lines) {
      auto& [problem, candidates] = cases.emplace_back(parse_problem(line), std::vector<v1::Candidate>());
      candidates = kernels::diverse_candidates(problem, device(), 2, 1);
      candidates.push_back(kernels::complete(problem, device(), "portable_gemm", ""));
      for (const v1::Candidate& candidate : candidates) compile_ahead(kernels::make_plan(problem, device(), candidate));
    }
    for (auto& [problem, candidates] : cases) {
      const Offer offer = bench().open(problem);
      if (!offer.candidates.empty()) candidates.push_back(offer.candidates.front());
      for (const v1::Candidate& candidate : candidates) {
        EXPECT_EQ(fault_of(entrant_from(candidate, kernels::make_plan(problem, device(), candidate))), "")
            << problem.text() << "\n"
            << identity_of(candidate);
      }
    }
  }
};

TEST_F(GemmTest, EmptyProblemsSucceed) {
  expect_right({"gemm m=0 n=64 k=64 dtype=bf16", "gemm batch=0 m=8 n=8 k=8 dtype=f16", "gemm m=70 n=33 k=0 dtype=f32",
                R"(gemm m=200 n=136 k=0 dtype=bf16 b=col epilogue="acc + bias[j] + i")"});
}

TEST_F(GemmTest, BatchesPast65535AndClustersThatWouldStraddleBatches) {
  expect_right({R"(gemm batch=70001 m=8 n=16 k=16 dtype=f16 epilogue="acc + z % 7")"});
  if (!is_hopper()) return;
  const v1::Problem problem = parse_problem("gemm batch=5 m=384 n=384 k=128 dtype=bf16 b=col");
  bench().open(problem);
  EXPECT_EQ(fault_of(entrant_for(problem, "family=hopper_gemm,tile_m=128,tile_n=128,cluster_m=2,cluster_n=2")), "");
}

TEST_F(GemmTest, OffsetsPast2To31) {
  if (device().memory_bytes() < int64_t{24} << 30) GTEST_SKIP() << "the GPU has less than 24 GiB";
  expect_right({"gemm m=300 n=200 k=256 dtype=bf16 b=col a.strides=16000000x1",
                "gemm m=300 n=200 k=256 dtype=f16 b.strides=18000001x1",
                R"(gemm batch=3 m=130 n=136 k=64 dtype=f16 d.strides=2200000000x136x1 epilogue="acc + c")",
                R"(gemm m=130 n=136 k=64 dtype=bf16 epilogue="acc + c" c.strides=34000000x1)",
                "gemm m=47000 n=47000 k=16 dtype=bf16 b=col"});
}

TEST_F(GemmTest, TheLibrarysEpiloguesMatchOurs) {
  expect_right({R"x(gemm m=256 n=384 k=128 dtype=bf16 b=col epilogue="gelu_tanh(acc + bias[j])")x",
                R"x(gemm m=256 n=384 k=128 dtype=f16 epilogue="relu(acc + bias[j])")x",
                R"x(gemm m=256 n=384 k=128 dtype=f16 d=col epilogue="acc + bias[i]")x",
                R"x(gemm m=256 n=384 k=128 dtype=bf16 a=col epilogue="alpha * acc + beta * c" inplace=c)x"});
}

/// The code for GPUs without Hopper's instructions, compiled for this one.
TEST_F(GemmTest, TheCodeForOlderGpusIsRight) {
  v1::Device older = device();
  older.set_architecture(80);
  for (const char* line :
       {"gemm m=150 n=90 k=200 dtype=e4m3 a.dtype=e5m2 d.dtype=e4m3", "gemm m=150 n=90 k=200 dtype=f64",
        "gemm m=150 n=90 k=200 dtype=f32", "gemm m=150 n=90 k=200 dtype=bf16 d.dtype=e5m2"}) {
    const v1::Problem problem = parse_problem(line);
    const v1::Candidate candidate = kernels::complete(problem, older, "portable_gemm", "");
    const Edit for_this_gpu = [](jit::Source& source) {
      source.architecture = "sm_" + std::to_string(device().architecture());
    };
    bench().open(problem);
    EXPECT_EQ(fault_of(entrant_from(candidate, kernels::make_plan(problem, older, candidate), for_this_gpu)), "")
        << line;
  }
}

}  // namespace
}  // namespace warptune::tuner
