// A launch in a user's program: on several streams, in graphs, and with the BLAS rule for beta.
#include "test/gpu/gpu_test.h"
#include "test/gpu/operands.h"

namespace warptune::tuner {
namespace {

/// The parameter is a family.
class LaunchTest : public GpuTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    if (GetParam() == "hopper_gemm" && !is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
    gpu_ = std::make_unique<GpuContext>(0, compiler());
  }

  static launch::Launcher launcher_of(const v1::Problem& problem, const std::string& config) {
    return launcher_for(compiled_for(problem, "family=" + GetParam() + "," + config));
  }

  const v1::Problem long_k_ = parse_problem("gemm m=48 n=200 k=16384 dtype=bf16 b=col d.dtype=f32");
  std::unique_ptr<GpuContext> gpu_;
};

TEST_P(LaunchTest, SplitSumsGiveTheSameBitsOnTwoStreamsAtOnce) {
  for (const char* config : {"split=8", "stream=1"}) {
    const launch::Launcher launcher = launcher_of(long_k_, config);
    const Operands first(*gpu_, long_k_, 1), second(*gpu_, long_k_, 2);
    const std::string first_result = first.result_of(launcher), second_result = second.result_of(launcher);
    const auto first_stream = make_stream(), second_stream = make_stream();
    for (int round = 0; round < 10; ++round) {
      for (int n = 0; n < 20; ++n) {
        first.launch(launcher, first_stream.get());
        second.launch(launcher, second_stream.get());
      }
      ASSERT_TRUE(first.bytes_of(first.output) == first_result) << config;
      ASSERT_TRUE(second.bytes_of(second.output) == second_result) << config;
    }
  }
}

TEST_P(LaunchTest, AGraphOutlivesItsLauncherItsStreamAndLaterWorkspaces) {
  const Operands operands(*gpu_, long_k_, 1);
  const std::string wanted = operands.result_of(launcher_of(long_k_, "split=4"));
  const auto graph = [&] {
    const launch::Launcher launcher = launcher_of(long_k_, "split=4");
    const auto stream = make_stream();
    return graph_of(stream.get(), [&] { operands.launch(launcher, stream.get()); });
  }();

  const Operands others(*gpu_, long_k_, 2);
  const launch::Launcher larger = launcher_of(long_k_, "split=16");
  const std::string others_wanted = others.result_of(larger);
  const auto stream = make_stream();
  for (int round = 0; round < 10; ++round) {
    const auto brief = graph_of(stream.get(), [&] { others.launch(larger, stream.get()); });
    operands.poison(operands.output);
    WARPTUNE_CUDA(cuGraphLaunch, brief.get(), stream.get());
    WARPTUNE_CUDA(cuGraphLaunch, graph.get(), gpu_->stream());
    others.launch(larger, stream.get());
    ASSERT_TRUE(operands.bytes_of(operands.output) == wanted);
    ASSERT_TRUE(others.bytes_of(others.output) == others_wanted);
  }
}

TEST_P(LaunchTest, ABetaOfZeroIgnoresNaN) {
  const v1::Problem problem = parse_problem(R"(gemm m=100 n=72 k=64 dtype=f16 epilogue="alpha * acc + beta * c")");
  const launch::Launcher launcher = launcher_of(problem, "");
  Operands operands(*gpu_, problem, 1);
  operands.scalars = {2, 0};
  const std::string wanted = operands.result_of(launcher);
  operands.poison(tensor_index(problem, "c"));
  EXPECT_TRUE(operands.result_of(launcher) == wanted);
  operands.scalars = {2, 1};
  EXPECT_FALSE(operands.result_of(launcher) == wanted);
}

/// Run this under compute-sanitizer too.
TEST_P(LaunchTest, RaggedTensorsInExactAllocationsGiveTheSameBitsTwice) {
  for (const char* line : {
           R"(gemm m=131 n=77 k=203 dtype=bf16 a.offset=1 epilogue="acc + bias[j] * row[i] + c")",
           R"(gemm batch=3 m=70 n=136 k=520 dtype=f16 a=col b=col d=col epilogue="acc + c")",
           R"(gemm m=300 n=264 k=328 dtype=bf16 b=col epilogue="acc + bias[j] + c")",
           "gemm m=5 n=333 k=2000 dtype=e4m3 d.dtype=bf16 b=col",
           "gemm m=65 n=47 k=301 dtype=i8 d.dtype=i32",
           "gemm m=129 n=65 k=260 dtype=f32 math=tf32",
       }) {
    const v1::Problem problem = parse_problem(line);
    const Operands operands(*gpu_, problem, 1);
    for (const char* config : {"swap=0,split=1,stream=0", "swap=1,split=2"}) {
      const launch::Launcher launcher = launcher_of(problem, config);
      const std::string result = operands.result_of(launcher);
      EXPECT_FALSE(result == operands.bytes_of(operands.output)) << line;
      EXPECT_TRUE(result == operands.result_of(launcher)) << line;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Families, LaunchTest, testing::Values("hopper_gemm", "portable_gemm"),
                         [](const auto& info) { return info.param; });

using ConvLaunchTest = GpuTest;

/// Run this under compute-sanitizer too.
TEST_F(ConvLaunchTest, InRaggedTensorsANaNSpoilsOnlyTheOutputsThatSeeIt) {
  const std::pair<std::string, std::string> cases[] = {{"hopper_conv", "c=72 k=40"},
                                                       {"hopper_conv", "c=3 k=40"},
                                                       {"hopper_conv_any", "c=72 k=40"},
                                                       {"hopper_conv_any", "c=3 k=40"},
                                                       {"image_conv", "c=3 k=40"},
                                                       {"grouped_conv", "c=24 k=24 groups=3"},
                                                       {"hopper_depthwise", "c=8 k=8 groups=8"},
                                                       {"hopper_grouped", "c=24 k=24 groups=3"},
                                                       {"hopper_strips", "c=72 k=40"},
                                                       {"hopper_image", "c=3 k=40"},
                                                       {"hopper_image", "c=4 k=40"},
                                                       {"direct_conv", "c=6 k=6 groups=6"},
                                                       {"portable_conv", "c=6 k=10 groups=2"}};
  GpuContext gpu(0, compiler());
  for (const auto& [family, channels] : cases) {
    if (family.starts_with("hopper") && !is_hopper()) continue;
    const v1::Problem problem = parse_problem("conv n=2 size=13x24 filter=3 pad=1 dtype=f16 " + channels);
    const launch::Launcher launcher = launcher_for(compiled_for(problem, "family=" + family));
    const Operands operands(gpu, problem, 1);
    const std::string clean = operands.result_of(launcher);
    gpu.set_bytes(operands.buffers[0].data() + 2 * (5 * 24 + 5) * problem.conv().c(), 0xFF, 2);
    const std::string spoiled = operands.result_of(launcher);
    int64_t changed = 0;
    for (size_t at = 0; at < clean.size(); at += 2) changed += clean.compare(at, 2, spoiled, at, 2) != 0 ? 1 : 0;
    EXPECT_EQ(changed, 9 * problem.conv().k() / problem.conv().groups()) << family << " " << channels;
  }
}

struct RaggedCase {
  const char* family;
  const char* line;
};

constexpr char kSparseConv[] = "conv n=3 c=40 k=24 size=5x4x7 filter=3 pad=1 gather=77 scatter=333 dtype=f16";
constexpr RaggedCase kRaggedCases[] = {
    {"hopper_conv", kSparseConv},
    {"portable_conv", kSparseConv},
    {"hopper_conv_any", "conv pass=wgrad n=3 c=21 k=37 size=13x11 filter=3 pad=1 dtype=f32 math=tf32 layout=nchw"},
    {"hopper_conv_any", "conv pass=dgrad n=3 c=21 k=37 size=13x11 filter=1 stride=2 dtype=f16 layout=nchw"},
    {"hopper_gemm_any", "gemm batch=3 m=49 n=49 k=33 dtype=bf16"},
    {"planes_conv", "conv n=3 c=5 k=5 groups=5 size=13x11 filter=3 pad=1 dtype=f16 layout=nchw"},
    {"planes_conv", "conv pass=wgrad n=30 c=5 k=5 groups=5 size=13x11 filter=3 pad=1 dtype=f16 layout=nchw"},
    {"gemv", "gemm m=3 n=77 k=501 dtype=f16 b=col epilogue=acc+bias[j]"},
    {"elementwise", "elementwise shape=37x101 dtype=f16 expr=x*y+bias[j] x.offset=1 out.offset=3 y.offset=3"},
    {"elementwise_tiled", "elementwise shape=3x72x101 dtype=f16 expr=x+y[i,k,j]+z[k,j] z.offset=1"},
    {"hopper_contract", "contract spec=bqhd,bkhd->bqhk extents=b:2,h:3,q:70,k:40,d:72 dtype=bf16"},
    {"portable_contract", "contract spec=aebf,dfce->abcd extents=a:3,b:5,c:7,d:4,e:6,f:9 dtype=f32"},
    {"hopper_packed", "gemm m=13 n=77 k=328 packed=u4 zeros=1 dtype=f16 epilogue=acc+bias[j]"},
    {"hopper_scaled", "gemm m=13 n=77 k=331 packed=e4m3 activations=e4m3 dtype=bf16"},
    {"portable_packed", "gemm m=13 n=77 k=331 packed=e2m1 group=32 scales=e8m0 dtype=bf16"},
    {"portable_packed", "gemm m=13 n=77 k=330 packed=e4m3 group=16x128 scales=f32 dtype=bf16"},
    {"portable_packed", "gemm m=13 n=77 k=336 packed=e4m3 activations=e4m3 dtype=bf16"},
    {"hopper_unpacked", "gemm m=13 n=77 k=328 packed=u8 transposed=1 dtype=f16"},
    {"hopper_experts", "grouped m=131 n=77 k=328 experts=5 gather=40 biases=1 dtype=f16 b=col"},
    {"hopper_experts", "grouped m=131 n=72 k=328 experts=5 packed=u4 dtype=bf16 epilogue=silu(acc)*acc2"},
    {"hopper_experts", "grouped m=131 n=77 k=331 experts=5 packed=e4m3 activations=e4m3 dtype=bf16"},
    {"hopper_experts,cluster=2,dynamic=1", "grouped m=331 n=77 k=328 experts=5 dtype=bf16 b=col"},
    {"portable_experts", "grouped m=131 n=77 k=331 experts=5 scaled=1 dtype=bf16"},
    {"hopper_ragged_sum", "grouped m=72 n=136 k=331 experts=5 along=k dtype=bf16 a=col"},
    {"portable_ragged_sum", "grouped m=71 n=37 k=331 experts=5 along=k dtype=bf16"},
    {"hopper_experts+hopper_experts", "moe tokens=1111 experts=7 top=5 hidden=72 inner=40 dtype=bf16"},
    {"portable_experts+portable_experts", "moe tokens=13 experts=7 top=3 hidden=77 inner=41 dtype=bf16 biases=1"},
    {"hopper_gated", "gemm m=70 n=136 k=72 dtype=bf16 epilogue=silu(acc)*acc2"},
    {"hopper_gemm_chain", "gemm m=131 k=72 hidden=41 n=77 dtype=f16 activation=acc+bias[j]+old epilogue=acc+skip"},
    {"hopper_conv_chain", "conv n=2 c=24 hidden=40 k=72 size=13x11 filter=3 dtype=f16 activation=acc+bias[k]"}};

class ComposedLaunchTest : public GpuTest, public testing::WithParamInterface<RaggedCase> {};

/// Run this under compute-sanitizer too.
TEST_P(ComposedLaunchTest, RaggedTensorsGiveTheSameBitsTwice) {
  if (!is_hopper()) GTEST_SKIP() << "this is not a Hopper GPU";
  const auto [family, line] = GetParam();
  GpuContext gpu(0, compiler());
  const v1::Problem problem = parse_problem(line);
  const launch::Launcher launcher = launcher_for(compiled_for(problem, std::string("family=") + family));
  const Operands operands(gpu, problem, 1);
  const std::string result = operands.result_of(launcher);
  EXPECT_FALSE(result == operands.bytes_of(operands.output)) << family << ": " << line;
  EXPECT_TRUE(result == operands.result_of(launcher)) << family << ": " << line;
}

INSTANTIATE_TEST_SUITE_P(Families, ComposedLaunchTest, testing::ValuesIn(kRaggedCases));

}  // namespace
}  // namespace warptune::tuner
