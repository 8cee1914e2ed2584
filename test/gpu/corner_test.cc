// The corners that random problems do not reach.
#include <fmt/core.h>

#include <fstream>

#include "core/base/environment.h"
#include "core/launch/vendor/cublaslt_api.h"
#include "core/launch/vendor/libraries.h"
#include "core/problem/words.h"
#include "test/gpu/gpu_test.h"

namespace warptune::tuner {
namespace {

class CornerTest : public GpuTest {
 protected:
  /// Checks the best-predicted kernel, and with `every_family` a second, the portable one and the library.
  static void expect_right(const std::vector<std::string>& lines, bool every_family = true) {
    std::vector<std::pair<v1::Problem, std::vector<v1::Candidate>>> cases;
    for (const std::string& line : lines) {
      auto& [problem, candidates] = cases.emplace_back(parse_problem(line), std::vector<v1::Candidate>());
      candidates = kernels::diverse_candidates(problem, device(), every_family ? 2 : 1, 1);
      if (every_family)
        candidates.push_back(
            kernels::complete(problem, device(), problem.has_gemm() ? "portable_gemm" : "portable_conv", ""));
      for (const v1::Candidate& candidate : candidates) compile_ahead(kernels::make_plan(problem, device(), candidate));
    }
    for (auto& [problem, candidates] : cases) {
      const BenchCandidates offer = bench().open(problem);
      if (every_family && !offer.candidates.empty()) candidates.push_back(offer.candidates.front());
      for (const v1::Candidate& candidate : candidates) {
        EXPECT_EQ(fault_of(compiled_from(candidate, kernels::make_plan(problem, device(), candidate))), "")
            << problem.text() << "\n"
            << identity_of(candidate);
      }
    }
  }
};

TEST_F(CornerTest, EmptyProblemsSucceed) {
  expect_right({"gemm m=0 n=64 k=64 dtype=bf16", "gemm batch=0 m=8 n=8 k=8 dtype=f16", "gemm m=70 n=33 k=0 dtype=f32",
                R"(gemm m=200 n=136 k=0 dtype=bf16 b=col epilogue="acc + bias[j] + i")"});
  expect_right(
      {"gemm m=8 n=33 k=0 packed=u4 dtype=f16 epilogue=acc+bias[j]", "gemm m=0 n=32 k=128 packed=u4 dtype=f16",
       "gemm m=8 n=33 k=0 packed=u4 transposed=1 dtype=f16", "grouped m=0 n=32 k=64 experts=3 dtype=f16",
       "grouped m=9 n=33 k=0 experts=3 biases=1 dtype=f16",
       "grouped m=9 n=32 k=128 experts=3 gather=0 packed=e4m3 activations=e4m3 dtype=f16",
       "grouped m=9 n=33 k=0 experts=3 along=k dtype=f16", "moe tokens=0 experts=3 top=2 hidden=64 inner=32 dtype=f16"},
      false);
}

TEST_F(CornerTest, BatchesPast65535AndClustersThatWouldStraddleBatches) {
  expect_right({R"(gemm batch=70001 m=8 n=16 k=16 dtype=f16 epilogue="acc + z % 7")"});
  if (!is_hopper()) return;
  const v1::Problem problem = parse_problem("gemm batch=5 m=384 n=384 k=128 dtype=bf16 b=col");
  bench().open(problem);
  EXPECT_EQ(fault_of(compiled_for(problem, "family=hopper_gemm,tile_m=128,tile_n=128,cluster_m=2,cluster_n=2")), "");
}

TEST_F(CornerTest, OffsetsPast2To31) {
  if (device().memory_bytes() < int64_t{24} << 30) GTEST_SKIP() << "the GPU has less than 24 GiB";
  expect_right({"gemm m=300 n=200 k=256 dtype=bf16 b=col a.strides=16000000x1",
                "gemm m=300 n=200 k=256 dtype=f16 b.strides=18000001x1",
                R"(gemm batch=3 m=130 n=136 k=64 dtype=f16 d.strides=2200000000x136x1 epilogue="acc + c")",
                R"(gemm m=130 n=136 k=64 dtype=bf16 epilogue="acc + c" c.strides=34000000x1)",
                "gemm m=47000 n=47000 k=16 dtype=bf16 b=col"});
}

TEST_F(CornerTest, UnalignedOperandsLargerThanTheWorkspaceGoInPanels) {
  if (!is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  for (const char* line : {"gemm m=901 n=777 k=515 dtype=bf16 workspace=700000 epilogue=acc+i-j+c",
                           "gemm batch=7 m=130 n=70 k=333 dtype=f16 workspace=400000 epilogue=acc+z"}) {
    const v1::Problem problem = parse_problem(line);
    const CompiledCandidate compiled = compiled_for(problem, "family=hopper_gemm");
    EXPECT_GT(compiled.launch.steps_size(), 3);
    bench().open(problem);
    EXPECT_EQ(fault_of(compiled), "") << line;
  }
}

TEST_F(CornerTest, MasksThatRuleOutWholeTiles) {
  expect_right(
      {"gemm m=1000 n=1100 k=300 dtype=f16 epilogue='where(i > 2 * j + 5, old, acc * c)'",
       "conv n=40 c=64 k=192 size=9x9 filter=3 dtype=f16 epilogue='where(n < 9 and p < 3 or k > 150, acc + old, 1)'"});
  expect_right({"contract spec=bqhd,bkhd->bhqk extents=b:2,h:3,q:700,k:700,d:128 dtype=bf16 "
                "epilogue='where(k <= q - 100 * h, acc + old, -inf)'",
                "elementwise shape=3x301x515 dtype=f16 out.offset=3 expr='where(abs(j - k) < 20 + i, x, y)'"},
               false);
  if (!is_hopper()) return;
  for (const char* mask : {"j <= i", "abs(i - j) > 300", "i // 200 == j // 200 or z == 1"}) {
    const v1::Problem problem = parse_problem(
        fmt::format("gemm batch=2 m=1500 n=1304 k=256 dtype=bf16 b=col epilogue='where({}, acc + c, old)'", mask));
    bench().open(problem);
    for (const char* config : {"swap=0,staged=1,pingpong=1,cluster_m=2,cluster_n=2,dynamic=1",
                               "swap=0,staged=1,pingpong=0,cluster_n=4,split=1,stream=0",
                               "swap=1,staged=0,cluster_m=4,split=1,stream=0", "swap=0,staged=1,stream=1"}) {
      EXPECT_EQ(fault_of(compiled_for(problem, fmt::format("family=hopper_gemm,tile_m=64,tile_n=64,{}", config))), "")
          << mask << " with " << config;
    }
  }
}

TEST_F(CornerTest, DynamicSchedulesOverManyLapsOfTheirRings) {
  if (!is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  const std::string product = "gemm m=9000 n=5000 dtype=f16 b=col epilogue=acc+c+i/64 ";
  const std::string experts = "grouped m=9000 n=3000 experts=37 dtype=f16 b=col ";
  const std::string images = "conv n=150 size=37x41 filter=3 pad=1 dtype=f16 epilogue=acc+n ";
  const std::pair<const char*, std::string> cases[] = {
      {"hopper_gemm,tile_m=64,tile_n=16,tile_k=64,cluster_m=1,cluster_n=1,pingpong=1,stages=16", product + "k=64"},
      {"hopper_gemm,tile_m=64,tile_n=32,tile_k=64,cluster_m=2,cluster_n=2,pingpong=1,stages=2", product + "k=200"},
      {"hopper_gemm,tile_m=128,tile_n=32,tile_k=64,cluster_m=1,cluster_n=2,consumers=2,pingpong=0,stages=3",
       product + "k=328"},
      {"hopper_gemm,tile_m=64,tile_n=32,blocks=2", product + "k=128"},
      {"portable_gemm", product + "k=72"},
      {"hopper_gemm_chain,cluster_m=2", "gemm m=300000 k=64 hidden=64 n=136 dtype=bf16 b=col activation=relu(acc)"},
      {"hopper_conv", images + "c=64 k=72 stride=2 pass=dgrad"},
      {"hopper_depthwise,slab=64", images + "c=144 k=144 groups=144"},
      {"hopper_grouped", images + "c=192 k=192 groups=24"},
      {"hopper_image", images + "c=8 k=96"},
      {"hopper_experts,tile_m=64,tile_n=16,tile_k=64,pingpong=1,cluster=1,stages=16", experts + "k=64"},
      {"hopper_experts,tile_m=64,tile_n=32,tile_k=64,pingpong=1,cluster=2,stages=2", experts + "k=200"},
      {"hopper_experts,tile_m=128,tile_n=16,cluster=2,blocks=2", experts + "k=128"}};
  for (const auto& [config, line] : cases) {
    const v1::Problem problem = parse_problem(line);
    bench().open(problem);
    EXPECT_EQ(fault_of(compiled_for(problem, fmt::format("family={},dynamic=1", config))), "") << line << "\n"
                                                                                               << config;
  }
}

TEST_F(CornerTest, RaggedTilesInClustersAndTransposedOnes) {
  if (!is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  const std::pair<const char*, const char*> cases[] = {
      {"hopper_gemm,swap=0,tile_m=128,tile_n=64,cluster_m=2,cluster_n=2", "batch=3 m=261 n=141 k=200 dtype=f16 b=col"},
      {"hopper_gemm,swap=1,tile_n=96,cluster_m=4,split=2", "m=101 n=520 k=1024 dtype=e4m3 d.dtype=f32 b=col"},
      {"hopper_gemm_tf32", "batch=3 m=261 n=140 k=204 dtype=f32 math=tf32 epilogue=acc+bias[j]+i"},
      {"hopper_gemm_tf32,tile_m=256,cluster_n=2", "m=532 n=300 k=77 dtype=f32 math=tf32 a=col"},
      {"hopper_gemm_tf32,tile_k=64,pingpong=1", "m=532 n=301 k=200 dtype=f32 math=tf32 a=col b=col"}};
  for (const auto& [family, keys] : cases) {
    const v1::Problem problem = parse_problem(fmt::format("gemm {}", keys));
    bench().open(problem);
    EXPECT_EQ(fault_of(compiled_for(problem, fmt::format("family={}", family))), "") << keys;
  }
}

TEST_F(CornerTest, ASumOfOneRepeatedTermPasses) {
  expect_right({"gemm m=64 n=64 k=65536 dtype=f32 a.strides=1x0 b.strides=0x1"});
}

TEST_F(CornerTest, TheLibrarysEpiloguesMatchOurs) {
  expect_right({R"x(gemm m=256 n=384 k=128 dtype=bf16 b=col epilogue="gelu_tanh(acc + bias[j])")x",
                R"x(gemm m=256 n=384 k=128 dtype=f16 epilogue="relu(acc + bias[j])")x",
                "gemm m=256 n=384 k=128 dtype=e4m3 d.dtype=f32 b=col epilogue=acc+bias[j]",
                "gemm m=256 n=384 k=128 dtype=f32 epilogue=gelu_tanh(acc)",
                R"x(gemm m=256 n=384 k=128 dtype=f16 d=col epilogue="acc + bias[i]")x",
                R"x(gemm m=256 n=384 k=128 dtype=bf16 a=col epilogue="alpha * acc + beta * c" inplace=c)x"});
}

TEST_F(CornerTest, TheLibrarysBlockScaledKernelsAreRight) {
  if (!is_hopper() || launch::cublaslt_version() < launch::lt::kFirstWithBlockScales)
    GTEST_SKIP() << "it needs Hopper and cuBLASLt 12.9";
  for (const std::string words :
       {"m=256 n=384 k=512 group=16x128 scales=f32 dtype=bf16", "m=36 n=200 k=300 scales=bf16 dtype=bf16",
        "m=128 n=256 k=1024 scales=e8m0 dtype=bf16 d=col", "m=64 n=256 k=256 dtype=f16 epilogue=acc+bias[j]",
        "m=64 n=256 k=256 dtype=bf16 epilogue=relu(acc+bias[j])", "m=64 n=256 k=256 dtype=bf16 epilogue=gelu_tanh(acc)",
        "m=64 n=256 k=256 dtype=bf16 epilogue=alpha*acc+beta*c"}) {
    const v1::Problem problem = parse_problem("gemm packed=e4m3 activations=e4m3 " + words);
    const BenchCandidates offer = bench().open(problem);
    EXPECT_TRUE(problem.has_epilogue() || !offer.candidates.empty()) << words;
    for (const v1::Candidate& candidate : offer.candidates) {
      const CompiledCandidate compiled = compiled_from(candidate, kernels::make_plan(problem, device(), candidate));
      EXPECT_EQ(fault_of(compiled), "") << words << "\n" << identity_of(candidate);
      EXPECT_EQ(audit_fault_of(compiled, std::chrono::milliseconds(50)), "") << words;
    }
  }
}

TEST_F(CornerTest, ConvolutionsWithNothingToSum) {
  expect_right({"conv n=0 c=8 k=8 size=5x5 filter=3 dtype=f16",
                "conv pass=wgrad n=0 c=8 k=8 size=5x5 filter=3 dtype=f16",
                "conv n=2 c=0 k=8 size=5x5 filter=3 dtype=f16 epilogue=acc+p",
                "conv pass=dgrad n=2 c=8 k=8 size=4x1 filter=3x1 pad=1 stride=1x2 dtype=f16 epilogue=acc+p",
                "conv n=2 c=64 k=8 size=0x5 filter=3 pad=2 dtype=f16",
                "conv pass=dgrad n=3 c=64 k=64 size=17x19 filter=2x1 stride=3x4 dtype=bf16 epilogue=acc+q"});
}

TEST_F(CornerTest, ConvolutionsInSeveralLaunchesAndPast2To31) {
  expect_right(
      {"conv n=7 c=3 k=16 size=60x50 filter=5 pad=2 dtype=f16 workspace=600000 epilogue=acc+n+old",
       "conv n=3 c=64 k=64 size=9x9 filter=3 dtype=f16 x.strides=1100000000x576x64x1 y.strides=1100000000x448x64x1",
       "conv n=2 c=64 k=48 size=300x20 filter=3 pad=200x1 dilation=140x1 dtype=f16"});
}

TEST_F(CornerTest, TheKernelsForFewChannelsTakeRaggedTiles) {
  const std::pair<const char*, const char*> cases[] = {
      {"image_conv", "n=3 c=3 k=72 size=37x45 filter=7x5 stride=2x1 pad=3x6 dtype=f16 epilogue=relu(acc+bias[k])+p"},
      {"image_conv", "n=2 c=1 k=8 size=5x21x19 filter=1x3x3 pad=1 dilation=1x2x3 dtype=bf16 y.dtype=f32 layout=nchw"},
      {"image_conv", "pass=dgrad n=2 c=40 k=4 size=301 filter=5 stride=3 dtype=f16 y.offset=1"},
      {"grouped_conv", "n=3 c=96 k=96 groups=6 size=17x23 filter=3 stride=2x1 pad=1 dtype=bf16 epilogue=acc+old+q"},
      {"grouped_conv", "pass=dgrad n=2 c=96 k=96 groups=3 size=15x14 filter=3x2 stride=2 pad=1 dtype=f16"},
      {"grouped_conv", "pass=wgrad n=70 c=88 k=88 groups=11 size=17x23 filter=3 pad=1 dtype=f16 epilogue=acc+old+s"},
      {"grouped_conv",
       "pass=wgrad n=3 c=96 k=96 groups=3 size=2x15x14 filter=1x3x2 stride=2 dilation=1x2x1 dtype=bf16"},
      {"image_conv,wgmma=0", "n=3 c=3 k=72 size=37x45 filter=7x5 stride=2x1 pad=3x6 dtype=bf16"},
      {"image_conv,wgmma=1", "n=3 c=4 k=72 size=37x45 filter=7x5 stride=2x1 pad=3x6 dtype=bf16 epilogue=acc+old+q"},
      {"hopper_depthwise",
       "n=70 c=88 k=88 groups=88 size=17x23 filter=5x3 stride=2x1 pad=3x1 dtype=f16 epilogue=acc+old+q"},
      {"hopper_depthwise", "pass=dgrad n=2 c=40 k=40 groups=40 size=3x15x14 filter=1x3x2 stride=2 pad=1 dtype=bf16"},
      {"hopper_depthwise",
       "n=2 c=6 k=6 groups=6 size=301 filter=4 dilation=3 dtype=f16 x.strides=2408x8x1 y.dtype=f32"},
      {"hopper_grouped", "n=200 c=88 k=88 groups=11 size=17x23 filter=3 pad=1 dtype=f16 epilogue=relu(acc+bias[k])+p"},
      {"hopper_grouped",
       "n=3 c=96 k=96 groups=6 size=17x23 filter=3 stride=2x1 pad=1 dilation=1x2 dtype=bf16 y.offset=1"},
      {"hopper_grouped", "pass=dgrad n=2 c=96 k=96 groups=3 size=15x14 filter=3x2 stride=2 pad=1 dtype=f16"},
      {"hopper_image", "n=70 c=3 k=72 size=37x40 filter=7x5 stride=2x1 pad=3x6 dtype=f16 epilogue=relu(acc+bias[k])+p"},
      {"hopper_image",
       "n=2 c=1 k=8 size=5x21x24 filter=1x3x4 pad=1 stride=1x1x3 dilation=1x2x1 dtype=bf16 y.dtype=f32"},
      {"hopper_image",
       "pass=dgrad n=2 c=40 k=4 size=301 filter=5 stride=3 pad=3 dtype=f16 y.strides=408x4x1 epilogue=acc+old"},
      {"hopper_strips",
       "n=200 c=64 k=72 size=17x23 filter=3 pad=1 dtype=f16 epilogue=acc*scale[k]+bias[k]+more[k]+old+q"},
      {"hopper_strips",
       "n=9 c=88 k=136 size=7x37x21 filter=3x2x5 pad=1x3x0 dilation=2x3x2 stride=2x1x1 dtype=bf16 epilogue=acc+z+p"},
      {"hopper_strips", "pass=dgrad n=70 c=88 k=64 size=17x33 filter=3 stride=2 pad=1 dtype=f16 epilogue=acc+old+q-p"},
      {"hopper_strips",
       "pass=dgrad n=3 c=64 k=136 size=5x9x17 filter=4x2x3 stride=2 pad=1 dtype=bf16 epilogue=acc+old inplace=old"},
      {"hopper_conv_staged",
       "pass=dgrad n=9 c=70 k=64 size=17x33 filter=3 stride=2 pad=1 dtype=f16 layout=nchw workspace=600000 "
       "epilogue=acc+old+n+bias[c] inplace=old"},
      {"hopper_conv_staged",
       "pass=dgrad n=2 c=40 k=32 size=4x9x20 filter=1x2x3 stride=2x3x2 dtype=f32 math=tf32 layout=nchw x.offset=1"},
      {"hopper_conv", "n=5 c=3 k=72 size=64x96 filter=32 stride=32 dtype=f16 epilogue=acc+p+n"},
      {"hopper_conv",
       "n=3 c=3 k=72 size=37x88 filter=5x16 stride=3x8 pad=2x0 dilation=2x1 dtype=bf16 epilogue=acc+old"},
      {"hopper_conv", "n=3 c=8 k=24 size=4x9x21 filter=2x3x5 dtype=f16"},
      {"hopper_conv,split=14,settle=1",
       "pass=wgrad n=30 c=72 k=88 size=17x23 filter=3 pad=1 dtype=f16 epilogue=acc+old+s"},
      {"hopper_conv,stream=1,settle=1", "n=30 c=200 k=88 size=17x23 filter=3 pad=1 dtype=f16 epilogue=acc+bias[k]"},
      {"hopper_conv", "n=3 c=3 k=72 size=5x37x45 filter=2x7x5 stride=1x2x3 pad=1x3x2 dtype=f16"},
      {"hopper_conv", "pass=dgrad n=3 c=88 k=64 size=17x23 filter=3 stride=2 pad=1 dtype=f16 epilogue=acc+old"},
      {"hopper_conv", "pass=dgrad n=3 c=44 k=64 size=17x23 filter=3 stride=2 pad=1 dtype=f16 x.dtype=f32"}};
  for (const auto& [family, keys] : cases) {
    if (!is_hopper() && (std::string_view(family).starts_with("hopper") || std::string_view(family).ends_with("=1")))
      continue;
    const v1::Problem problem = parse_problem(fmt::format("conv {}", keys));
    bench().open(problem);
    EXPECT_EQ(fault_of(compiled_for(problem, fmt::format("family={}", family))), "") << keys;
  }
}

TEST_F(CornerTest, AnAddOfMoreThan2To31Elements) {
  if (device().memory_bytes() < int64_t{40} << 30) GTEST_SKIP() << "the GPU has less than 40 GiB";
  expect_right(
      {"elementwise shape=2147484001 dtype=i8 expr=x+y", "elementwise shape=46400x46401 dtype=i8 expr=x[j,i]+i%5"},
      false);
}

TEST_F(CornerTest, ContractionsOfFewAndOfManyModes) {
  expect_right({"contract spec=i,i-> extents=i:5000 dtype=f32", "contract spec=i,j->ij extents=i:70,j:33 dtype=f16",
                "contract spec=ik,kj->ij extents=i:7,j:9,k:0 dtype=f16 epilogue=acc+j",
                "contract spec=efghiz,ihgfez->fhegi extents=e:2,f:3,g:2,h:3,i:2,z:64 dtype=bf16",
                "contract spec=efghijkl,lkjihgfe-> extents=e:2,f:3,g:2,h:3,i:2,j:2,k:3,l:2 dtype=f64 workspace=0",
                "contract spec=efghijkz,z->kjihgfe extents=e:2,f:3,g:2,h:3,i:2,j:2,k:3,z:8 dtype=f16 workspace=0",
                "elementwise shape=0x5 dtype=f32 expr=x", "elementwise shape=1 dtype=i32 expr=7"},
               false);
}

TEST_F(CornerTest, PairsAndTablesWithNothingInThem) {
  expect_right({"gemm m=0 k=8 hidden=8 n=8 dtype=f16", "gemm m=9 k=8 hidden=0 n=8 dtype=f16 epilogue=acc+j",
                "gemm m=9 k=0 hidden=8 n=8 dtype=f16 activation=acc+j",
                "conv n=2 c=8 k=8 size=5 filter=3 gather=0 dtype=f16 epilogue=acc+q",
                "conv n=2 c=8 k=8 size=5 filter=3 scatter=0 dtype=f16"},
               false);
}

/// Each edit is a mistake that only the reference of a pair or of a table can see.
TEST_F(CornerTest, TheCheckCatchesFaultsOfPairsAndTables) {
  if (!is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  const std::string mlp = "gemm m=200 k=256 hidden=120 n=72 dtype=bf16 activation=gelu(acc)";
  const std::string sparse = "conv n=9 c=64 k=64 size=6x4x4 filter=3 gather=500 scatter=300 dtype=f16";
  const std::tuple<std::string, std::string, std::string, std::string> cases[] = {
      {mlp, "hopper_gemm_chain", "return column + 1 < columns ?", "return column + 3 < columns ?"},
      {mlp, "hopper_gemm_chain", "- 2) return ~0U;", "- 2) return 0xFFFEFFFE;"},
      {"gemm m=64 n=64 k=64 dtype=f16 epilogue=acc*acc2", "hopper_gated", "from[kSecond + at]", "from[at]"},
      {sparse, "portable_conv", "exists = pixel >= 0;", "exists = pixel >= 64 * 50;"},
      {sparse, "portable_conv", "if (offset < 0) inside_ = 0;", "if (offset < 0) first_ += 1 + args.table.rows * 32;"}};
  for (const auto& [line, family, right, wrong] : cases) {
    const v1::Problem problem = parse_problem(line);
    bench().open(problem);
    EXPECT_EQ(fault_of(compiled_for(problem, "family=" + family)), "") << line;
    EXPECT_THAT(fault_of(compiled_for(problem, "family=" + family, replacing(right, wrong))),
                testing::StartsWith("KIND_WRONG"))
        << wrong;
  }
}

/// WARPTUNE_WORKLOADS names the folder of DeepBench's deepbench_conv.csv, which is not part of this project.
TEST_F(CornerTest, EveryDeepBenchConvolution) {
  std::ifstream table(environment_variable("WARPTUNE_WORKLOADS") + "/deepbench_conv.csv");
  std::string row;
  if (!std::getline(table, row)) GTEST_SKIP() << "WARPTUNE_WORKLOADS has no deepbench_conv.csv";
  std::vector<std::string> lines;
  while (table >> row) {
    const std::vector<std::string> v = split_list(row, ",");
    for (const char* pass : {"fprop", "dgrad", "wgrad"}) {
      lines.push_back(fmt::format(
          "conv pass={} size={}x{} c={} n={} k={} filter={}x{} pad={}x{} stride={}x{} dtype=f16", pass, v.at(2),
          v.at(1), v.at(3), v.at(4), v.at(5), v.at(7), v.at(6), v.at(9), v.at(8), v.at(11), v.at(10)));
      if (v.front() != "training") break;
    }
  }
  ASSERT_FALSE(lines.empty());
  expect_right(lines, false);
}

/// The code for GPUs without Hopper's instructions, compiled for this one.
TEST_F(CornerTest, TheCodeForOlderGpusIsRight) {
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
    EXPECT_EQ(fault_of(compiled_from(candidate, kernels::make_plan(problem, older, candidate), for_this_gpu)), "")
        << line;
  }
}

}  // namespace
}  // namespace warptune::tuner
